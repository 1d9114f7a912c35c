// A value of any of the types that an autograd function keeps in `saved_data`.
#pragma once

#include <hubkernels/small_vector.h>
#include <hubkernels/tensor.h>

#include <any>

namespace c10 {
inline namespace bridged {

struct IValue {
 private:
  template <typename T>
  static constexpr bool kIsItem = std::is_same_v<T, bool> || std::is_same_v<T, int64_t> ||
                                  std::is_same_v<T, double> || std::is_same_v<T, at::Tensor>;

 public:
  IValue() = default;
  IValue(std::nullopt_t) {}
  IValue(bool value) : value_(value) {}
  IValue(int32_t value) : IValue(int64_t{value}) {}
  IValue(int64_t value) : value_(value) {}
  IValue(double value) : value_(value) {}
  IValue(std::string text) : value_(std::move(text)) {}
  IValue(const char* text) : IValue(std::string(text)) {}
  IValue(std::string_view text) : IValue(std::string(text)) {}
  IValue(at::Tensor tensor) : value_(std::move(tensor)) {}
  IValue(Device device) : value_(device) {}
  IValue(ScalarType type) : IValue(static_cast<int64_t>(type)) {}
  IValue(Layout layout) : IValue(static_cast<int64_t>(layout)) {}
  IValue(MemoryFormat format) : IValue(static_cast<int64_t>(format)) {}
  HUBKERNELS_LAZY IValue(const Scalar& number) {
    if (number.isBoolean()) *this = number.toBool();
    else if (number.isFloatingPoint()) *this = number.toDouble();
    else if (number.isComplex()) value_ = number;
    else *this = number.toLong();
  }
  template <typename T, typename = std::enable_if_t<kIsItem<T>>>
  IValue(List<T> items) : value_(std::move(items)) {}
  template <typename T, typename = std::enable_if_t<kIsItem<T>>>
  IValue(ArrayRef<T> items) : IValue(List<T>(items)) {}
  template <typename T, typename = std::enable_if_t<kIsItem<T>>>
  IValue(const std::vector<T>& items) {
    List<T> list;
    for (const T& item : items) list.push_back(item);
    value_ = list;
  }
  template <typename T, typename = std::enable_if_t<std::is_constructible_v<IValue, T>>>
  IValue(const std::optional<T>& value) : IValue(value ? IValue(*value) : IValue()) {}
  template <typename T>
  IValue(T*) = delete;  // A pointer would become a bool.

  bool isNone() const { return !value_.has_value(); }
  HUBKERNELS_LAZY bool isBool() const { return holds<bool>(); }
  HUBKERNELS_LAZY bool isInt() const { return holds<int64_t>(); }
  HUBKERNELS_LAZY bool isDouble() const { return holds<double>(); }
  HUBKERNELS_LAZY bool isString() const { return holds<std::string>(); }
  HUBKERNELS_LAZY bool isTensor() const { return holds<at::Tensor>(); }

  HUBKERNELS_LAZY bool toBool() const { return get<bool>("Bool"); }
  HUBKERNELS_LAZY int64_t toInt() const { return get<int64_t>("Int"); }
  HUBKERNELS_LAZY double toDouble() const { return get<double>("Double"); }
  HUBKERNELS_LAZY const std::string& toStringRef() const { return get<std::string>("String"); }
  HUBKERNELS_LAZY std::string_view toStringView() const { return toStringRef(); }
  HUBKERNELS_LAZY const at::Tensor& toTensor() const& { return get<at::Tensor>("Tensor"); }
  HUBKERNELS_LAZY at::Tensor toTensor() && { return toTensor(); }
  HUBKERNELS_LAZY Device toDevice() const { return get<Device>("Device"); }
  HUBKERNELS_LAZY ScalarType toScalarType() const { return static_cast<ScalarType>(toInt()); }
  HUBKERNELS_LAZY Layout toLayout() const { return static_cast<Layout>(toInt()); }
  HUBKERNELS_LAZY MemoryFormat toMemoryFormat() const { return static_cast<MemoryFormat>(toInt()); }
  HUBKERNELS_LAZY Scalar toScalar() const {
    if (isBool()) return toBool();
    if (isDouble()) return toDouble();
    return isInt() ? toInt() : get<Scalar>("Scalar");
  }

  template <typename T = bool> List<T> toBoolList() const { return get<List<T>>("BoolList"); }
  template <typename T = int64_t> List<T> toIntList() const { return get<List<T>>("IntList"); }
  template <typename T = double> List<T> toDoubleList() const { return get<List<T>>("DoubleList"); }
  template <typename T = at::Tensor> List<T> toTensorList() const { return get<List<T>>("TensorList"); }
  template <typename T = int64_t> std::vector<T> toIntVector() const { return toIntList<T>().vec(); }
  template <typename T = double> std::vector<T> toDoubleVector() const { return toDoubleList<T>().vec(); }
  template <typename T = at::Tensor> std::vector<T> toTensorVector() const { return toTensorList<T>().vec(); }
  template <typename T = int64_t> DimVector toDimVector() const { return SmallVector<T, 5>(toIntList<T>()); }

  template <typename T>
  T to() const { return convert(static_cast<T*>(nullptr)); }
  template <typename T>
  std::optional<T> toOptional() const { return isNone() ? std::nullopt : std::optional<T>(to<T>()); }

 private:
  template <typename T>
  bool holds() const { return std::any_cast<T>(&value_); }

  template <typename T>
  const T& get(const char* kind) const {
    TORCH_CHECK(holds<T>(), "Expected an IValue that holds ", kind, ", but it holds ", isNone() ? "None" : "another type");
    return *std::any_cast<T>(&value_);
  }

  // The parameter only chooses the overload.
  HUBKERNELS_LAZY bool convert(bool*) const { return toBool(); }
  HUBKERNELS_LAZY int convert(int*) const { return static_cast<int>(toInt()); }
  HUBKERNELS_LAZY int64_t convert(int64_t*) const { return toInt(); }
  HUBKERNELS_LAZY float convert(float*) const { return static_cast<float>(toDouble()); }
  HUBKERNELS_LAZY double convert(double*) const { return toDouble(); }
  HUBKERNELS_LAZY std::string convert(std::string*) const { return toStringRef(); }
  HUBKERNELS_LAZY at::Tensor convert(at::Tensor*) const { return toTensor(); }
  HUBKERNELS_LAZY Device convert(Device*) const { return toDevice(); }
  HUBKERNELS_LAZY ScalarType convert(ScalarType*) const { return toScalarType(); }
  HUBKERNELS_LAZY Scalar convert(Scalar*) const { return toScalar(); }
  template <typename T, typename = std::enable_if_t<kIsItem<T>>>
  std::vector<T> convert(std::vector<T>*) const { return get<List<T>>("a list").vec(); }
  template <typename T>
  std::optional<T> convert(std::optional<T>*) const { return toOptional<T>(); }

  std::any value_;
};

}  // namespace bridged
}  // namespace c10
