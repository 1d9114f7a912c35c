// Exceptions, and the macros that raise them with ATen's messages.
//
// Every definition of the bridge is in an inline namespace, `bridged`. It keeps our symbols apart from
// torch's: otherwise torch would catch our c10::Error as its own, whose layout is different.
#pragma once

#include <hubkernels/forward.h>
#include <hubkernels/standard.h>
#include <torch/headeronly/macros/Macros.h>
#include <torch/headeronly/util/Exception.h>

extern "C" void aoti_torch_warn(const char* func, const char* file, uint32_t line, const char* msg);

// Every file compiles the parts of the bridge that it uses. This keeps the optimizer's work on one of them small.
#define HUBKERNELS_COLD [[gnu::cold, gnu::noinline]]
// An inline function makes each file instantiate the templates that it calls, used or not. A template does not.
#define HUBKERNELS_LAZY template <int = 0>

namespace hubkernels {

// A stream for a message. Its members are long, so they are compiled once and not into each check.
struct Text {
  HUBKERNELS_COLD Text() {}
  HUBKERNELS_COLD ~Text() {}
  HUBKERNELS_COLD std::string str() const { return stream.str(); }
  std::ostringstream stream;
};

// A part of a message may be an optional, which a stream does not take.
template <typename Part>
void write(std::ostream& out, const Part& part) { out << part; }
template <typename Part>
void write(std::ostream& out, const std::optional<Part>& part) {
  if (part) hubkernels::write(out, *part);
  else out << "std::nullopt";
}

}  // namespace hubkernels

namespace c10 {
inline namespace bridged {

template <typename... Parts>
std::string str(const Parts&... parts) {
  hubkernels::Text text;
  (hubkernels::write(text.stream, parts), ...);
  return text.str();
}

template <typename Container>
std::string Join(const std::string& separator, const Container& items) {
  hubkernels::Text text;
  const char* before = "";
  for (const auto& item : items) {
    text.stream << before << item;
    before = separator.c_str();
  }
  return text.str();
}

class Error : public std::exception {
 public:
  HUBKERNELS_COLD explicit Error(std::string message) : message_(std::move(message)) {}
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  HUBKERNELS_COLD ~Error() override {}
  const std::string& msg() const { return message_; }
  const char* what() const noexcept override { return message_.c_str(); }
  const char* what_without_backtrace() const noexcept { return what(); }

 private:
  std::string message_;
};

// An error of CUDA, with its number.
class AcceleratorError : public Error {
 public:
  AcceleratorError(int32_t code, std::string message) : Error(std::move(message)), code_(code) {}
  int32_t get_error_code() const { return code_; }

 private:
  int32_t code_;
};

struct IndexError : Error { using Error::Error; };
struct LinAlgError : Error { using Error::Error; };
struct NotImplementedError : Error { using Error::Error; };
struct OutOfMemoryError : Error { using Error::Error; };
struct TypeError : Error { using Error::Error; };
struct ValueError : Error { using Error::Error; };

}  // namespace bridged
}  // namespace c10

namespace hubkernels {

template <typename Exception>
[[noreturn]] HUBKERNELS_COLD void throw_as(const Text& text) { throw Exception(text.str()); }

// A check calls this, so that the code that formats its message stays out of the caller.
template <typename Exception, typename... Parts>
[[noreturn]] HUBKERNELS_COLD void fail([[maybe_unused]] const char* fallback, const Parts&... parts) {
  Text text;
  if constexpr (sizeof...(parts) == 0) text.stream << fallback;
  else (hubkernels::write(text.stream, parts), ...);
  throw_as<Exception>(text);
}

// A string literal's length is part of its type. As a pointer, it needs far fewer instances of `fail`.
template <typename Part>
using MessagePart = std::conditional_t<std::is_array_v<Part>, const std::remove_extent_t<Part>*, Part>;

template <typename Exception, typename... Parts>
[[noreturn, gnu::always_inline]] inline void raise(const char* fallback, const Parts&... parts) {
  fail<Exception, MessagePart<Parts>...>(fallback, parts...);
}

}  // namespace hubkernels

// As in ATen, these are bare `if` statements, so they need no semicolon.
#define TORCH_CHECK_WITH(type, condition, ...)                                           \
  if (C10_UNLIKELY_OR_CONST(!(condition))) {                                             \
    ::hubkernels::raise<::c10::type>(                                                    \
        "Expected " #condition " to be true, but got false.  (Could this error message " \
        "be improved?  If so, please report an enhancement request to PyTorch.)",        \
        ##__VA_ARGS__);                                                                  \
  }
#define TORCH_CHECK(condition, ...) TORCH_CHECK_WITH(Error, condition, ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(condition, ...) TORCH_CHECK_WITH(IndexError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_TYPE(condition, ...) TORCH_CHECK_WITH(TypeError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_VALUE(condition, ...) TORCH_CHECK_WITH(ValueError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(condition, ...) \
  TORCH_CHECK_WITH(NotImplementedError, condition, ##__VA_ARGS__)
#define TORCH_CHECK_ARG(condition, position, ...) \
  TORCH_CHECK(condition, "invalid argument ", position, ": ", __VA_ARGS__)
#define C10_THROW_ERROR(type, message) throw ::c10::type(message)

#define TORCH_INTERNAL_ASSERT(condition, ...)                                                     \
  TORCH_CHECK(condition,                                                                          \
              #condition " INTERNAL ASSERT FAILED at " C10_STRINGIZE(__FILE__) ":" C10_STRINGIZE( \
                  __LINE__) ", please report a bug to PyTorch. ",                                 \
              ##__VA_ARGS__)
#ifdef NDEBUG
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) while (false) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#else
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#endif

#define AT_ASSERT(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__) } while (false)
#define AT_ASSERTM(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__) } while (false)
#define AT_ERROR(...) do { TORCH_CHECK(false, "", ##__VA_ARGS__) } while (false)

#define TORCH_WARN(...) aoti_torch_warn(__func__, __FILE__, __LINE__, ::c10::str(__VA_ARGS__).c_str());
#define TORCH_WARN_ONCE(...) \
  { [[maybe_unused]] static const bool warned = [&] { TORCH_WARN(__VA_ARGS__) return true; }(); }
