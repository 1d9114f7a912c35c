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
constexpr int kMostThreads = 1024, kWarpTileBytes = kWarp * kTileVectors * 16;

int power_of_two_from(int64_t least) { return std::bit_ceil<uint64_t>(std::min<int64_t>(least, 1 << 30)); }

struct Limits {
  int64_t multiprocessors, shared_per_multiprocessor, shared_per_block, shared_reserved, l2_bytes;

  explicit Limits(const cuda::Device& device)
      : multiprocessors(device.multiprocessors()),
        shared_per_multiprocessor(device.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)),
        shared_per_block(device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        shared_reserved(device.attribute(cudaDevAttrReservedSharedMemoryPerBlock)),
        l2_bytes(device.attribute(cudaDevAttrL2CacheSize)) {
    if (const int64_t most = forced_multiprocessors) multiprocessors = std::min(multiprocessors, most);
    if (const int64_t most = forced_shared_bytes) shared_per_multiprocessor = std::min(shared_per_multiprocessor, most);
  }

  // For each of several blocks on a multiprocessor, which hands it out in units of up to 256 bytes.
  int64_t shared_bytes(int blocks) const {
    return std::min(shared_per_block, shared_per_multiprocessor / blocks / 256 * 256 - shared_reserved);
  }
};

// A problem as the pipeline sees it.
struct Groups {
  Kernel kernel = Kernel::Planes;
  int most_threads = kMostThreads;  // On a multiprocessor, given the kernel's registers.
  int lanes = 1, width = 1;
  int64_t count, slices = 1;
  int64_t warp_tiles;  // The pieces of a group that a warp moves at a time.

  Groups(const Problem& problem, int vector, int inputs) : count(problem.planes()) {
    int accesses = kTileVectors / inputs;
    int64_t items = problem.size;
    if (!problem.channels_last) {
      items = std::max<int64_t>(problem.size / vector, 1);
    } else if (problem.channels % vector == 0) {
      // A slice of 8 vectors is a cache line. Half of one wastes fewer lanes at the end of a short row.
      const int64_t row = problem.channels / vector;
      const bool halve = row > 8 && row < 32 && (row - 1) % 8 < 4;
      kernel = Kernel::Columns;
      most_threads = kColumnThreads;
      lanes = std::min(power_of_two_from(row), halve ? 4 : 8);
      width = lanes * vector;
      slices = ceil_div<int64_t>(row, lanes);
    } else {
      kernel = Kernel::ScalarColumns;
      accesses = kTileRows;
      slices = ceil_div<int64_t>(problem.channels, 128);
      lanes = ceil_div(problem.channels, slices);
      width = power_of_two_from(lanes);
    }
    if (problem.channels_last) count = problem.samples * slices;
    warp_tiles = ceil_div<int64_t>(items * lanes, kWarp * accesses);
  }

  // The bytes of a group in a ring, and a measure of its work.
  int64_t load() const { return warp_tiles * kWarpTileBytes; }
};

class Planner {
 public:
  Planner(const Problem& problem, const Limits& limits, Strategy strategy)
      : problem_(problem),
        limits_(limits),
        strategy_(strategy),
        vector_(16 / element_size(problem.dtype)),
        inputs_(problem.backward() ? 2 : 1),
        groups_(problem, vector_, inputs_) {}

  Plan best() const {
    const bool ragged = problem_.size % vector_ != 0;
    if (const auto plan = ragged && problem_.size < 40 * vector_ ? packed() : std::nullopt) return *plan;
    // Forward, many large blocks of registers would keep too little in flight while they add.
    const auto plan = registers();
    if (plan && (problem_.backward() || plan->threads <= 256 || plan->blocks <= 2 * limits_.multiprocessors))
      return *plan;
    // An exchange takes as long as a multiprocessor needs to move some 64 KB, or less in single elements.
    const int64_t too_small_to_share = (groups_.kernel == Kernel::ScalarColumns ? 32 : 64) * kKiB;
    const bool plenty = groups_.count * 4 >= limits_.multiprocessors * 3;
    return groups_.load() <= (plenty ? limits_.shared_bytes(1) * 7 / 8 : too_small_to_share) ? block() : team();
  }

  std::optional<Plan> packed() const {
    if (problem_.channels_last) return std::nullopt;
    const int lanes = std::min(power_of_two_from(ceil_div<int64_t>(problem_.size, 8 * vector_)), kWarp);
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
    const int lanes = power_of_two_from(std::max(needed, least)), threads = 64;
    return Plan{Kernel::Registers, threads, lanes, ceil_div<int64_t>(problem_.planes(), threads / lanes)};
  }

  // Each block has groups of its own.
  Plan block() const {
    const int warps = power_of_two_from(ceil_div<int64_t>(groups_.warp_tiles, 2 * inputs_));
    const Plan plan = pipeline(std::clamp(warps, ceil_div(2 * groups_.lanes, kWarp), 16));
    const int64_t fitting = limits_.shared_bytes(1) / (groups_.load() + mailbox(plan) + 2 * kKiB);
    const int resident = std::clamp<int64_t>(fitting, 1, std::min(groups_.most_threads / plan.threads, 12));
    // Several small blocks overlap one another, and the GPU's own scheduler balances them best.
    const bool one_each = groups_.kernel != Kernel::Columns && resident > 1;
    return divide(plan, one_each ? groups_.count : evenly(limits_.multiprocessors * resident), 1, resident);
  }

  // As many groups at a time as the chip holds, with the blocks divided among them.
  Plan team() const {
    constexpr double kSpilling = 1.4;  // Reading that much again, from L2, costs less than another round.
    if (groups_.kernel == Kernel::ScalarColumns) return teams_of(12, 2, groups_.width > 64 ? 6.0 : 3.0);
    const bool small = groups_.load() * groups_.count <= limits_.multiprocessors * inputs_ * 64 * kKiB;
    if (small || limits_.shared_per_multiprocessor < 160 * kKiB) return teams_of(8, 1, kSpilling);
    if (const auto plan = lagging()) return *plan;
    if (groups_.kernel == Kernel::Columns) return teams_of(16, 1, kSpilling);
    const Plan at_once = teams_of(14, 2, kSpilling);
    return at_once.blocks / at_once.members == groups_.count && at_once.tiles > at_once.depth ? at_once
                                                                                              : teams_of(16, 1, 1.0);
  }

 private:
  // Lagging pays over several rounds, unless one slow block can hold up most of the GPU.
  std::optional<Plan> lagging() const {
    const Plan plan = teams_of(16, 1, 0.5);
    const int64_t teams = plan.blocks / plan.members;
    const bool slow_exchange = plan.relay && groups_.kernel == Kernel::Columns;
    return plan.lag && !slow_exchange && teams >= 3 && groups_.count > 3 * teams ? std::optional(plan) : std::nullopt;
  }

  // Blocks of so many warps, with so many `resident` on a multiprocessor, that read up to `rings` in a round.
  Plan teams_of(int warps, int resident, double rings) const {
    const Plan plan = pipeline(warps);
    const int64_t blocks = limits_.multiprocessors * resident, least = strategy_ == kAuto ? 1 : 2;
    const int64_t tiles = std::max(ring_room(plan, resident) * rings, 1.0);
    const int64_t needed = std::max(ceil_div(groups_.warp_tiles, warps * tiles), least);
    // Slices that share sectors of memory must pass through L2 at the same time.
    const int64_t together = problem_.channels * element_size(problem_.dtype) % 32 ? groups_.slices : 1;
    const int64_t teams = evenly(std::max({blocks / needed, std::min(together, blocks / least), int64_t{1}}));
    const int64_t members = std::min(blocks / teams, std::max(groups_.warp_tiles / warps, least));
    Plan result = divide(plan, teams, members, resident);
    // A relay is a hop longer, but spares all members from polling many slots round after round.
    const int most_slots = groups_.kernel == Kernel::Planes && groups_.count > 3 * teams ? 1 : 32;
    const bool crowded = members * plan.width > most_slots * plan.coordinators();
    result.relay = result.exchange && (strategy_ == kAuto ? crowded : strategy_ == kRelay);
    return result;
  }

  // The fewest teams that finish in as few rounds as `most` would.
  int64_t evenly(int64_t most) const { return ceil_div(groups_.count, ceil_div(groups_.count, most)); }

  Plan pipeline(int warps) const {
    Plan plan{.kernel = groups_.kernel, .lanes = groups_.lanes, .width = groups_.width};
    plan.slices = groups_.slices;
    plan.groups = groups_.count;
    plan.sum_rows = groups_.kernel == Kernel::ScalarColumns ? warps * kWarp / groups_.lanes : warps;
    plan.threads = plan.coordinators() + warps * kWarp;
    return plan;
  }

  static int64_t mailbox(const Plan& plan) { return mailbox_bytes(plan.sum_rows, plan.width); }
  static int64_t tile_bytes(const Plan& plan) { return plan.workers() / kWarp * kWarpTileBytes; }

  int64_t ring_room(const Plan& plan, int resident) const {
    return (limits_.shared_bytes(resident) - mailbox(plan)) / tile_bytes(plan);
  }

  Plan divide(Plan plan, int64_t teams, int64_t members, int resident) const {
    const int64_t rounds = ceil_div(groups_.count, teams);
    plan.blocks = teams * members;
    plan.members = members;
    plan.exchange = members > 1 && (problem_.backward() || !problem_.fixed_statistics);
    if (groups_.kernel == Kernel::ScalarColumns) {
      plan.tiles = ceil_div(problem_.size, plan.sum_rows * kTileRows * members);
      plan.lag = rounds > 1;
    } else {
      plan.tiles = ceil_div(groups_.warp_tiles, plan.workers() / kWarp * members);
      plan.depth = std::clamp(ring_room(plan, resident), int64_t{1}, plan.tiles * std::min<int64_t>(rounds, 4));
      plan.lag = rounds > 1 && 2 * plan.tiles <= plan.depth;
    }
    // That makes room for what is read again, or for an output that nearly fits. In a long stream it only hurts.
    plan.evict_first = plan.tiles > plan.depth || groups_.load() * groups_.count <= limits_.l2_bytes * 3 / 2;
    plan.shared_bytes = plan.depth * tile_bytes(plan) + mailbox(plan);
    return plan;
  }

  const Problem& problem_;
  const Limits& limits_;
  Strategy strategy_;
  int vector_, inputs_;
  Groups groups_;
};

}  // namespace

Plan make_plan(const Problem& problem, const cuda::Device& device) {
  const Limits limits(device);
  const Strategy strategy = forced_strategy;
  const Planner planner(problem, limits, strategy);
  if (strategy == kAuto) return planner.best();
  if (strategy == kBlock) return planner.block();
  if (strategy == kTeam || strategy == kRelay) return planner.team();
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
