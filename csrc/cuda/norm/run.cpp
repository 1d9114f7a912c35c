// A call may own less of the GPU than the device's attributes say: a green context has only some multiprocessors,
// and so may a client of MPS. That matters only to blocks that wait for one another. They are planned for what the
// context says that it has, and if the driver still refuses them, plans take over in which no block waits.

#include "cuda/norm/run.h"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>

namespace activation::norm {
namespace {

// What tests and benchmarks have asked for.
struct Forced {
  Strategy strategy = Strategy::Auto;
  int64_t multiprocessors = 0, shared_bytes = 0;
  Cut cut{};
};

std::mutex forced_mutex;
Forced forced_now;

Forced read_forced() {
  const std::lock_guard lock(forced_mutex);
  return forced_now;
}

// By device; torch's index is a signed byte. A refusal during the capture of a CUDA graph would spoil the capture, so
// one during the warm-up is remembered.
std::array<std::atomic<bool>, 128> refuses_teams;

Limits limits_of(const cuda::Device& device, const Forced& forced) {
  Limits limits{.multiprocessors = device.multiprocessors(),
                .shared_per_multiprocessor = device.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor),
                .shared_per_block = device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                .shared_reserved = device.attribute(cudaDevAttrReservedSharedMemoryPerBlock),
                .l2_bytes = device.attribute(cudaDevAttrL2CacheSize),
                .cooperative = device.attribute(cudaDevAttrCooperativeLaunch) != 0,
                .clusters = has_clusters(device)};
  if (refuses_teams.at(device.index)) limits.cooperative = limits.clusters = false;
  if (const int64_t count = forced.multiprocessors) limits.multiprocessors = count;
  if (const int64_t most = forced.shared_bytes) {
    limits.shared_per_multiprocessor = std::min(limits.shared_per_multiprocessor, most);
  }
  return limits;
}

// A function of the driver as CUDA 12.4 defined it, or null if the driver is older. The binary does not link the
// driver, so that it also loads where there is none.
template <typename Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  cudaDriverEntryPointQueryResult found;
  if (cudaGetDriverEntryPointByVersion(name, &address, 12040, cudaEnableDefault, &found) != cudaSuccess) {
    cudaGetLastError();
    return nullptr;
  }
  return reinterpret_cast<Function*>(address);
}

// The multiprocessors of the stream's green context, if it belongs to one.
std::optional<int> green_multiprocessors(cudaStream_t stream) {
  static const auto context_of = driver_function<decltype(cuStreamGetGreenCtx)>("cuStreamGetGreenCtx");
  static const auto resource_of = driver_function<decltype(cuGreenCtxGetDevResource)>("cuGreenCtxGetDevResource");
  CUgreenCtx context = nullptr;
  if (!context_of || !resource_of || context_of(stream, &context) != CUDA_SUCCESS || !context) return std::nullopt;
  CUdevResource resource{};
  if (resource_of(context, &resource, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) return std::nullopt;
  return resource.sm.smCount;
}

AnyPlan plan_for_context(const Problem& problem, const cuda::Device& device, const Forced& forced) {
  Limits limits = limits_of(device, forced);
  const AnyPlan plan = make_plan(problem, limits, forced.strategy, forced.cut);
  const Grid grid = grid_of(plan);
  if (!grid.cooperative && grid.cluster == 1) return plan;
  const std::optional<int> multiprocessors = green_multiprocessors(device.stream);
  if (!multiprocessors) return plan;
  limits.multiprocessors = *multiprocessors;
  limits.clusters = false;  // Its multiprocessors may lie too far apart for one.
  return make_plan(problem, limits, forced.strategy, forced.cut);
}

void launch(const Problem& problem, const AnyPlan& any, const cuda::Device& device, const Allocator& allocate) {
  const size_t bytes = workspace_bytes(any);
  void* const workspace = bytes ? allocate(bytes) : nullptr;
  const Plan* const plan = std::get_if<Plan>(&any);
  switch (kernel_of(any)) {
    case Kernel::Patches: return launch_patches(problem, std::get<PatchPlan>(any), workspace, device);
    case Kernel::Packed: return launch_packed(problem, *plan, device);
    case Kernel::Registers: return launch_registers(problem, *plan, device);
    case Kernel::Scalars: return launch_scalars(problem, *plan, device);
    case Kernel::HeldGroups:
    case Kernel::PackedGroups: return launch_groups(problem, *plan, device);
    case Kernel::Planes: return launch_planes(problem, *plan, workspace, device);
    case Kernel::Columns: return launch_columns(problem, *plan, workspace, device);
  }
}

}  // namespace

void run_on_gpu(const Problem& problem, const cuda::Device& device, const Allocator& allocate) {
  if (problem.addend.data && problem.group_planes == 1) {
    Problem without = problem;
    without.addend = {};
    run_on_gpu(without, device, allocate);
    if (!problem.backward()) launch_spoil_planes(problem, device);
    return;
  }
  const Forced forced = read_forced();
  try {
    launch(problem, plan_for_context(problem, device, forced), device, allocate);
  } catch (const TeamRefused&) {
    if (forced.strategy != Strategy::Auto) throw std::runtime_error("the GPU has no room for the forced strategy");
    refuses_teams.at(device.index) = true;
    launch(problem, plan_for_context(problem, device, forced), device, allocate);
  }
}

std::string describe_plan(const Problem& problem, const cuda::Device& device) {
  const Forced forced = read_forced();
  return describe(problem, limits_of(device, forced), plan_for_context(problem, device, forced));
}

void force_plan(std::string strategy, int64_t multiprocessors, int64_t shared_bytes) {
  const auto name = std::find(std::begin(kStrategyNames), std::end(kStrategyNames), strategy);
  if (name == std::end(kStrategyNames)) {
    throw std::runtime_error(
        "strategy must be auto, packed, registers, scalars, groups, block, team, relay, patches, cluster, "
        "cooperative or launches, not '" +
        strategy + "'");
  }
  if (multiprocessors < 0 || multiprocessors > 4096 || (shared_bytes != 0 && shared_bytes < 64 * kKiB)) {
    throw std::runtime_error("multiprocessors must be from 0 to 4096, and shared_bytes 0 or at least 65536");
  }
  for (std::atomic<bool>& refuses : refuses_teams) refuses = false;
  const std::lock_guard lock(forced_mutex);
  forced_now = {static_cast<Strategy>(name - std::begin(kStrategyNames)), multiprocessors, shared_bytes};
}

void force_cut(int64_t strip_bytes, int64_t threads, int64_t accesses, int64_t resident, int64_t team, int64_t rounds,
               bool flat) {
  const auto checked = [](const char* name, int64_t value, int least, int most, int unit = 1) {
    if (value >= least && value <= most && value % unit == 0) return static_cast<int>(value);
    throw std::runtime_error(std::string(name) + " must be a multiple of " + std::to_string(unit) + " from " +
                             std::to_string(least) + " to " + std::to_string(most));
  };
  const Cut cut{checked("strip_bytes", strip_bytes, 2, 4096, 2),
                checked("threads", threads, 64, kPatchThreads, kWarp),
                checked("accesses", accesses, 1, 4096),
                checked("resident", resident, 1, 16),
                checked("team", team, 0, 4096),
                checked("rounds", rounds, 1, 4096),
                flat};
  const std::lock_guard lock(forced_mutex);
  forced_now.cut = cut;
}

}  // namespace activation::norm
