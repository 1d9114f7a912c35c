// Torch's streams, and events to order them.
#pragma once

#include <hubkernels/cuda/device.h>
#include <hubkernels/python/convert.h>

extern "C" {
AOTITorchError aoti_torch_get_current_cuda_stream(int32_t device, void** stream);
AOTITorchError torch_set_current_cuda_stream(void* stream, int32_t device);
AOTITorchError torch_cuda_stream_synchronize(void* stream, int32_t device);
struct CUDAStreamGuardOpaque;
AOTITorchError aoti_torch_create_cuda_stream_guard(void* stream, int32_t device, CUDAStreamGuardOpaque** guard);
AOTITorchError aoti_torch_delete_cuda_stream_guard(CUDAStreamGuardOpaque* guard);
}

namespace hubkernels {

inline bool is_done(cudaError_t answer) {
  if (answer != cudaErrorNotReady) C10_CUDA_CHECK(answer);
  if (answer == cudaErrorNotReady) C10_CUDA_CLEAR_ERROR();
  return answer == cudaSuccess;
}

}  // namespace hubkernels

namespace c10 {
using StreamId = int64_t;
}

namespace c10::cuda {
inline namespace bridged {

class CUDAStream {
 public:
  cudaStream_t stream() const { return stream_; }
  operator cudaStream_t() const { return stream_; }
  StreamId id() const { return id_; }
  DeviceIndex device_index() const { return device_; }
  Device device() const { return Device(kCUDA, device_); }

  void synchronize() const {
    hubkernels::check(HUBKERNELS_CUDA(torch_cuda_stream_synchronize)(stream_, device_), "Synchronizing a stream");
  }
  bool query() const {
    CUDAGuard guard(device_);
    return hubkernels::is_done(cudaStreamQuery(stream_));
  }

  bool operator==(const CUDAStream& other) const { return stream_ == other.stream_ && device_ == other.device_; }
  bool operator!=(const CUDAStream& other) const { return !(*this == other); }

 private:
  friend CUDAStream getStreamFromExternal(cudaStream_t, DeviceIndex);
  friend CUDAStream getStreamFromPool(int, DeviceIndex);
  friend CUDAStream getCurrentCUDAStream(DeviceIndex);
  friend void setCurrentCUDAStream(CUDAStream);
  friend class CUDAStreamGuard;
  CUDAStream(cudaStream_t stream, DeviceIndex device, StreamId id)
      : stream_(stream), device_(device == -1 ? current_device() : device), id_(id) {}

  // The stream that was last current in this thread, so that torch is seldom asked for an id. It also keeps the
  // id of a stream of the pool that we have set: through the C ABI, torch takes that for an external stream.
  static std::optional<CUDAStream>& latest() {
    static thread_local std::optional<CUDAStream> stream;
    return stream;
  }

  cudaStream_t stream_;
  DeviceIndex device_;
  StreamId id_;
};

inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex device) {
  return CUDAStream(stream, device, reinterpret_cast<StreamId>(stream));
}

inline CUDAStream getDefaultCUDAStream(DeviceIndex device = -1) { return getStreamFromExternal(nullptr, device); }

[[gnu::noinline]] inline CUDAStream getCurrentCUDAStream(DeviceIndex device = -1) {
  auto* get_current = HUBKERNELS_CUDA(aoti_torch_get_current_cuda_stream);
  void* handle = hubkernels::ask<void*>("getCurrentCUDAStream", get_current, device);
  CUDAStream current(static_cast<cudaStream_t>(handle), device, 0);
  if (!handle) return current;
  if (CUDAStream::latest() != current) {
    auto generic = hubkernels::ask<StreamHandle>("getCurrentCUDAStream", aoti_torch_get_current_stream, current.device_);
    current.id_ = hubkernels::ask<int64_t>("getCurrentCUDAStream", aoti_torch_stream_id, generic);
    aoti_torch_delete_stream(generic);
    CUDAStream::latest() = current;
  }
  return *CUDAStream::latest();
}

// The C ABI would give neither the stream's id nor a choice of priorities.
inline CUDAStream getStreamFromPool(int priority, DeviceIndex device = -1) {
  if (device == -1) device = current_device();
  hubkernels::python::Gil gil;
  auto stream = hubkernels::python::import("torch.cuda").attr("Stream")(int{device}, priority);
  auto handle = reinterpret_cast<cudaStream_t>(stream.attr("cuda_stream").as<uintptr_t>());
  return CUDAStream(handle, device, stream.attr("stream_id").as<StreamId>());
}

inline CUDAStream getStreamFromPool(bool isHighPriority = false, DeviceIndex device = -1) {
  return getStreamFromPool(isHighPriority ? INT8_MIN : 0, device);  // Torch takes the nearest priority that it has.
}

inline void setCurrentCUDAStream(CUDAStream stream) {
  auto* set_current = HUBKERNELS_CUDA(torch_set_current_cuda_stream);
  hubkernels::check(set_current(stream.stream(), stream.device_index()), "setCurrentCUDAStream");
  CUDAStream::latest() = stream;
}

enum class CaptureStatus { None, Active, Invalidated };

inline CaptureStatus currentStreamCaptureStatusMayInitCtx() {
  cudaStreamCaptureStatus status;
  C10_CUDA_CHECK(cudaStreamIsCapturing(getCurrentCUDAStream(), &status));
  return static_cast<CaptureStatus>(status);
}

inline void stream_synchronize(cudaStream_t stream) { C10_CUDA_CHECK(cudaStreamSynchronize(stream)); }

class CUDAStreamGuard {
 public:
  explicit CUDAStreamGuard(CUDAStream stream)
      : guard_(hubkernels::ask<CUDAStreamGuardOpaque*>("Setting the stream",
                                                       HUBKERNELS_CUDA(aoti_torch_create_cuda_stream_guard),
                                                       stream.stream(), stream.device_index())),
        before_(std::exchange(CUDAStream::latest(), stream)) {}
  CUDAStreamGuard(const CUDAStreamGuard&) = delete;
  ~CUDAStreamGuard() {
    HUBKERNELS_CUDA(aoti_torch_delete_cuda_stream_guard)(guard_);
    CUDAStream::latest() = before_;
  }

 private:
  CUDAStreamGuardOpaque* guard_;
  std::optional<CUDAStream> before_;
};

class OptionalCUDAStreamGuard {
 public:
  explicit OptionalCUDAStreamGuard(std::optional<CUDAStream> stream = std::nullopt) {
    if (stream) guard_.emplace(*stream);
  }

 private:
  std::optional<CUDAStreamGuard> guard_;
};

// The event is made when it is first recorded, on that stream's device.
class CUDAEvent {
 public:
  CUDAEvent(unsigned flags = cudaEventDisableTiming) : flags_(flags) {}

  bool isCreated() const { return event_ != nullptr; }
  cudaEvent_t event() const { return event_.get(); }
  operator cudaEvent_t() const { return event(); }

  void record(const CUDAStream& stream = getCurrentCUDAStream()) {
    CUDAGuard guard(stream.device_index());
    if (!event_) {
      cudaEvent_t event;
      C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, flags_));
      event_.reset(event);
    }
    C10_CUDA_CHECK(cudaEventRecord(event(), stream));
  }

  void block(const CUDAStream& stream) const {
    CUDAGuard guard(stream.device_index());
    if (event_) C10_CUDA_CHECK(cudaStreamWaitEvent(stream, event(), 0));
  }

  bool query() const { return !event_ || hubkernels::is_done(cudaEventQuery(event())); }

  float elapsed_time(const CUDAEvent& end) const {
    TORCH_CHECK_VALUE(!((flags_ | end.flags_) & cudaEventDisableTiming),
                      "Both events must be created with argument 'enable_timing=True'.");
    TORCH_CHECK_VALUE(event_ && end.event_, "Both events must be recorded before calculating elapsed time.");
    TORCH_CHECK(query() && end.query(), "Both events must be completed before calculating elapsed time.");
    float milliseconds;
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, event(), end));
    return milliseconds;
  }

  void synchronize() const {
    if (event_) C10_CUDA_CHECK(cudaEventSynchronize(event()));
  }

 private:
  struct Destroy {
    void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  };

  unsigned flags_;
  std::unique_ptr<CUevent_st, Destroy> event_;
};

}  // namespace bridged
}  // namespace c10::cuda
