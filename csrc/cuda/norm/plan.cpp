// Chooses a strategy and its geometry, from the size and number of the planes, the layout and the GPU's limits.
// The thresholds come from timing thousands of geometries on an H200.

#include "cuda/norm/plan.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <optional>
#include <string_view>

namespace activation::norm {
namespace {

enum Strategy { kAuto, kPacked, kRegisters, kBlock, kTeam, kRelay };
constexpr std::string_view kStrategyNames[] = {"auto", "packed", "registers", "block", "team", "relay"};

std::atomic<Strategy> forced_strategy = kAuto;
std::atomic<int64_t> forced_multiprocessors = 0, forced_shared_bytes = 0;

constexpr int64_t kKiB = 1024;
constexpr int kMostThreads = 1024;

int power_of_two_from(int64_t least) { return std::bit_ceil<uint64_t>(std::min<int64_t>(least, 1 << 30)); }

struct Limits {
  int64_t multiprocessors, shared_per_multiprocessor, shared_per_block, shared_reserved;

  explicit Limits(const cuda::Device& device)
      : multiprocessors(device.multiprocessors()),
        shared_per_multiprocessor(device.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)),
        shared_per_block(device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        shared_reserved(device.attribute(cudaDevAttrReservedSharedMemoryPerBlock)) {
    if (const int64_t most = forced_multiprocessors) multiprocessors = std::min(multiprocessors, most);
    if (const int64_t most = forced_shared_bytes) shared_per_multiprocessor = std::min(shared_per_multiprocessor, most);
  }

  // For each of several blocks on a multiprocessor, which hands it out in units of up to 256 bytes.
  int64_t shared_bytes(int blocks) const {
    return std::min(shared_per_block, shared_per_multiprocessor / blocks / 256 * 256 - shared_reserved);
  }
};

class Planner {
 public:
  Planner(const Problem& problem, const Limits& limits)
      : problem_(problem), limits_(limits), vector_(16 / element_size(problem.dtype)), inputs_(problem.backward() ? 2 : 1) {}

  Plan best() const {
    if (!problem_.channels_last) {
      const bool ragged = problem_.size % vector_ != 0;
      if (const auto plan = ragged && problem_.size < 40 * vector_ ? packed() : std::nullopt) return *plan;
      // A block of more than half the registers has a multiprocessor to itself, and idles while it adds.
      const auto plan = registers();
      if (plan && (plan->threads <= (inputs_ == 1 ? 256 : 512) || plan->blocks <= limits_.multiprocessors)) return *plan;
    }
    const Groups groups = group();
    // An exchange takes as long as a multiprocessor needs to move some 64 KB.
    const bool plenty = groups.count * 4 >= limits_.multiprocessors * 3;
    return groups.bytes <= (plenty ? limits_.shared_bytes(1) * 7 / 8 : 64 * kKiB) ? block() : team(kAuto);
  }

  std::optional<Plan> packed() const {
    if (problem_.channels_last) return std::nullopt;
    const int lanes = std::min(power_of_two_from(ceil_div<int64_t>(problem_.size, 32)), kWarp);
    const int threads = lanes * vector_ > 128 ? 256 : 128, planes = threads / lanes;
    const int64_t bytes = planes * problem_.size * inputs_ * element_size(problem_.dtype);
    if (bytes > limits_.shared_bytes(1)) return std::nullopt;
    return Plan{Kernel::Packed, threads, lanes, ceil_div<int64_t>(problem_.planes(), planes), static_cast<int>(bytes)};
  }

  std::optional<Plan> registers() const {
    const int64_t vectors = problem_.size / vector_, needed = ceil_div<int64_t>(vectors, kRegisterVectors);
    if (problem_.channels_last || needed > kMostThreads) return std::nullopt;
    if (needed > kWarp) {
      const int threads = ceil_div<int64_t>(needed, kWarp) * kWarp;
      return Plan{Kernel::Registers, threads, threads, problem_.planes()};
    }
    // A lane for each element at the edges, or else enough lanes for an access to cover whole sectors.
    const int64_t least = problem_.size % vector_ ? 2 * vector_ : std::min<int64_t>(vectors / 2, 4);
    const int lanes = power_of_two_from(std::max(needed, least)), threads = 128;
    return Plan{Kernel::Registers, threads, lanes, ceil_div<int64_t>(problem_.planes(), threads / lanes)};
  }

  // Each block has groups of its own.
  Plan block() const {
    const Groups groups = group();
    const int64_t warp_tiles = ceil_div<int64_t>(groups.items, groups.items_per_warp_tile);
    const int warps = std::min(power_of_two_from(ceil_div<int64_t>(warp_tiles, 2 * inputs_)), 16);
    Plan plan = pipeline(groups, warps);
    const int resident = std::clamp<int64_t>(limits_.shared_bytes(1) / (groups.bytes + overhead(plan) + 2 * kKiB), 1,
                                             std::min(groups.most_threads / plan.threads, 12));
    return share(plan, groups, 1, evenly(groups.count, limits_.multiprocessors * resident), resident);
  }

  // As many groups at a time as the chip holds, with the blocks divided among them.
  Plan team(Strategy strategy) const {
    const Groups groups = group();
    const bool small = groups.bytes * groups.count <= limits_.multiprocessors * 64 * kKiB * inputs_;
    const int resident = small ? 1 : groups.kernel == Kernel::ScalarColumns ? 3 : 2;
    const Plan plan = pipeline(groups, 8);
    const int64_t blocks = limits_.multiprocessors * resident;
    // Reading a quarter of a group again, from L2, costs less than another round.
    const int64_t room = (limits_.shared_bytes(resident) - overhead(plan)) * 5 / 4;
    const int64_t least = strategy == kAuto ? 1 : 2;
    const int64_t teams = evenly(groups.count, std::max<int64_t>(blocks / std::max(ceil_div(groups.bytes, room), least), 1));
    const int64_t members = std::min(blocks / teams, std::max(groups.bytes / (16 * kKiB), least));
    Plan result = share(plan, groups, members, teams, resident);
    const bool crowded = result.members * result.width > 32 * result.coordinators();
    result.relay = result.exchange && (strategy == kAuto ? crowded : strategy == kRelay);
    return result;
  }

 private:
  struct Groups {
    Kernel kernel;
    int most_threads;  // On a multiprocessor, given the kernel's registers.
    int lanes, width;
    int64_t count, items, items_per_warp_tile;
    int64_t bytes;  // Of one, in all inputs.
  };

  Groups group() const {
    const int accesses = kTileVectors / inputs_;
    if (!problem_.channels_last) {
      const int64_t vectors = std::max<int64_t>(problem_.size / vector_, 1);
      return {Kernel::Planes, kMostThreads, 1, 1, problem_.planes(), vectors, kWarp * accesses, vectors * 16 * inputs_};
    }
    const bool scalar = problem_.channels % vector_ != 0;
    const int each = scalar ? 1 : vector_;
    // A slice of 128 bytes is a cache line. One of 64 is still a whole burst of memory.
    int lanes = std::min(power_of_two_from(problem_.channels / each), scalar ? kWarp : 8);
    if (!scalar && lanes == 8 && problem_.channels / each % 8 == 4) lanes = 4;
    const int width = lanes * each;
    return {scalar ? Kernel::ScalarColumns : Kernel::Columns,
            scalar ? kMostThreads : kColumnThreads,
            lanes,
            width,
            problem_.samples * ceil_div<int64_t>(problem_.channels, width),
            problem_.size,
            kWarp / lanes * (scalar ? kTileRows : accesses),
            problem_.size * width * element_size(problem_.dtype) * inputs_};
  }

  // The fewest takers that finish in as few rounds as `most` would.
  static int64_t evenly(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

  static Plan pipeline(const Groups& groups, int warps) {
    Plan plan{.kernel = groups.kernel, .lanes = groups.lanes, .width = groups.width, .groups = static_cast<int>(groups.count)};
    plan.threads = plan.coordinators() + warps * kWarp;
    return plan;
  }

  static int64_t overhead(const Plan& plan) { return mailbox_bytes(plan.workers(), plan.width); }

  Plan share(Plan plan, const Groups& groups, int64_t members, int64_t teams, int resident) const {
    plan.blocks = teams * members;
    plan.members = members;
    plan.exchange = members > 1 && (problem_.backward() || !problem_.fixed_statistics);
    plan.tiles = ceil_div(groups.items, groups.items_per_warp_tile * plan.workers() / kWarp * members);
    const int64_t rounds = ceil_div(groups.count, teams), tile_bytes = plan.workers() * kTileVectors * 16;
    if (groups.kernel != Kernel::ScalarColumns) {
      const int64_t room = (limits_.shared_bytes(resident) - overhead(plan)) / tile_bytes;
      plan.depth = std::max<int64_t>(std::min(room, plan.tiles * std::min<int64_t>(rounds, 4)), 1);
    }
    plan.lag = rounds > 1 && 2 * plan.tiles < plan.depth;
    plan.head_start = std::min(plan.depth, 3);
    plan.hints = plan.tiles > plan.depth || rounds == 1;
    plan.shared_bytes = plan.depth * tile_bytes + overhead(plan);
    return plan;
  }

  const Problem& problem_;
  const Limits& limits_;
  int vector_, inputs_;
};

}  // namespace

Plan make_plan(const Problem& problem, const cuda::Device& device) {
  const Limits limits(device);
  const Planner planner(problem, limits);
  const Strategy strategy = forced_strategy;
  if (strategy == kAuto) return planner.best();
  if (strategy == kBlock) return planner.block();
  if (strategy == kTeam || strategy == kRelay) return planner.team(strategy);
  if (const auto plan = strategy == kPacked ? planner.packed() : planner.registers()) return *plan;
  throw std::runtime_error("the forced strategy '" + std::string(kStrategyNames[strategy]) +
                           "' serves only small contiguous planes");
}

void force_plan(std::string strategy, int64_t multiprocessors, int64_t shared_bytes) {
  const auto name = std::find(std::begin(kStrategyNames), std::end(kStrategyNames), strategy);
  if (name == std::end(kStrategyNames)) {
    throw std::runtime_error("strategy must be auto, packed, registers, block, team or relay, not '" + strategy + "'");
  }
  if (multiprocessors < 0 || (shared_bytes != 0 && shared_bytes < 64 * kKiB)) {
    throw std::runtime_error("multiprocessors must be at least 0, and shared_bytes 0 or at least 65536");
  }
  forced_strategy = static_cast<Strategy>(name - std::begin(kStrategyNames));
  forced_multiprocessors = multiprocessors;
  forced_shared_bytes = shared_bytes;
}

void run_on_gpu(const Problem& problem, const Plan& plan, void* workspace, const cuda::Device& device) {
  switch (plan.kernel) {
    case Kernel::Packed: return launch_packed(problem, plan, device);
    case Kernel::Registers: return launch_registers(problem, plan, device);
    case Kernel::Planes: return launch_planes(problem, plan, workspace, device);
    case Kernel::Columns: return launch_columns(problem, plan, workspace, device);
    case Kernel::ScalarColumns: return launch_scalar_columns(problem, plan, workspace, device);
  }
}

}  // namespace activation::norm
