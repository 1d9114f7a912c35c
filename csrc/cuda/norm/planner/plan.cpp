// Works out the geometry of each strategy, from the size and number of the planes, the layout and the GPU's limits.
// The pipeline's thresholds come from timings on an H200.

#include "cuda/norm/planner/plan.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "cuda/norm/planner/choice.h"
#include "cuda/norm/planner/costs.h"

namespace activation::norm {
namespace {

constexpr int kMostThreads = 1024, kWarpTileBytes = kWarp * kTileVectors * 16;

int power_of_two_from(int64_t least) { return std::bit_ceil<uint64_t>(std::min<int64_t>(least, 1 << 30)); }

// A problem as the pipeline sees it.
struct Bundles {
  Kernel kernel = Kernel::Planes;
  int most_threads = kMostThreads;  // On a multiprocessor, given the kernel's registers.
  int lanes = 1, width = 1;
  int64_t count, slices = 1;
  int64_t warp_tiles;  // The pieces of a bundle that a warp moves at a time.

  Bundles(const Problem& problem, int vector, int inputs) : count(problem.planes()) {
    int64_t items = std::max<int64_t>(problem.size / vector, 1);
    if (problem.channels_last) {
      // A slice of 8 vectors is a cache line. Half of one wastes fewer lanes at the end of a short row.
      const int64_t row = ceil_div<int64_t>(problem.channels, vector);
      const bool halve = row > 8 && row < 32 && (row - 1) % 8 < 4;
      kernel = Kernel::Columns;
      most_threads = kColumnThreads;
      items = problem.size;
      lanes = std::min(power_of_two_from(row), halve ? 4 : 8);
      width = lanes * vector;
      slices = ceil_div<int64_t>(row, lanes);
      count = problem.samples * slices;
    }
    warp_tiles = ceil_div<int64_t>(items * lanes, kWarp * kTileVectors / inputs);
  }

  // The bytes of a bundle in a ring, and a measure of its work.
  int64_t load() const { return warp_tiles * kWarpTileBytes; }
};

class Planner {
 public:
  Planner(const Problem& problem, const Limits& limits, Strategy strategy)
      : problem_(problem),
        limits_(limits),
        strategy_(strategy),
        vector_(16 / element_size(problem.dtype)),
        inputs_(problem.inputs()),
        bundles_(problem, vector_, inputs_) {}

  bool has_pipeline() const { return !has_silu() && (!problem_.channels_last || problem_.channels % vector_ == 0); }

  // Here and in the next, a lane has up to so many vectors.
  std::optional<Plan> packed(int accesses) const {
    if (problem_.channels_last || has_silu()) return std::nullopt;
    const int lanes = std::min(power_of_two_from(ceil_div<int64_t>(problem_.size, accesses * vector_)), kWarp);
    const int threads = lanes * vector_ > 128 ? 256 : 128, planes = threads / lanes;
    const int64_t bytes = planes * problem_.size * inputs_ * element_size(problem_.dtype);
    if (bytes > limits_.shared_bytes(1)) return std::nullopt;
    return Plan{Kernel::Packed, threads, lanes, ceil_div<int64_t>(problem_.planes(), planes), static_cast<int>(bytes)};
  }

  std::optional<Plan> registers(int accesses) const {
    const int64_t vectors = problem_.size / vector_;
    const int64_t needed = ceil_div<int64_t>(vectors, std::min(accesses, kRegisterVectors));
    if (problem_.channels_last || has_silu() || needed > kMostThreads) return std::nullopt;
    if (needed > kWarp) {
      const int threads = ceil_div<int64_t>(needed, kWarp) * kWarp;
      return Plan{Kernel::Registers, threads, threads, problem_.planes()};
    }
    // A lane for each element at the edges, or else enough lanes for an access to cover whole sectors.
    const int64_t least = problem_.size % vector_ ? 2 * vector_ : std::min<int64_t>(vectors / 2, 4);
    const int lanes = power_of_two_from(std::max(needed, least)), threads = 64;
    return Plan{Kernel::Registers, threads, lanes, ceil_div<int64_t>(problem_.planes(), threads / lanes)};
  }

  // With so many planes side by side, and threads that hold so many positions where there are threads enough.
  std::optional<Plan> scalars(int lanes, int positions, int members) const {
    if (!problem_.channels_last || has_silu() || problem_.size * problem_.channels >= 1 << 28) return std::nullopt;
    if (members > (limits_.clusters ? kLargestCluster : 1)) return std::nullopt;
    const int64_t held = members * kHeldScalars / inputs_;
    // Each member gets its sums from another row.
    const int64_t least_rows = std::max<int64_t>(members, ceil_div(problem_.size, held));
    if (least_rows * lanes > kScalarThreads) return std::nullopt;
    const int64_t wanted_rows = ceil_div<int64_t>(problem_.size, members * positions);
    const int64_t rows = std::clamp<int64_t>(wanted_rows, least_rows, kScalarThreads / lanes);
    const int threads = ceil_div<int64_t>(rows * lanes, kWarp) * kWarp;
    const int64_t blocks = ceil_div<int64_t>(problem_.planes(), lanes) * members;
    if (blocks > INT32_MAX) return std::nullopt;
    Plan plan{Kernel::Scalars, threads, lanes, blocks, members > 1 ? members * lanes * kSumBytes : 0};
    plan.members = members;
    return plan;
  }

  // Each block has bundles of its own.
  Plan block() const {
    const int warps = power_of_two_from(ceil_div<int64_t>(bundles_.warp_tiles, 2 * inputs_));
    const Plan plan = pipeline(std::clamp(warps, ceil_div(2 * bundles_.lanes, kWarp), 16));
    const int64_t fitting = limits_.shared_bytes(1) / (bundles_.load() + mailbox(plan) + 2 * kKiB);
    const int resident = std::clamp<int64_t>(fitting, 1, std::min(bundles_.most_threads / plan.threads, 12));
    // Several small blocks overlap one another, and the GPU's own scheduler balances them best.
    const bool one_each = bundles_.kernel != Kernel::Columns && resident > 1;
    return divide(plan, one_each ? bundles_.count : evenly(limits_.multiprocessors * resident), 1, resident);
  }

  // As many bundles at a time as the chip holds, with the blocks divided among them.
  Plan team() const {
    constexpr double kSpilling = 1.4;  // Reading that much again, from L2, costs less than another round.
    const bool small = bundles_.load() * bundles_.count <= small_load();
    if (small || limits_.shared_per_multiprocessor < 160 * kKiB) return teams_of(8, 1, kSpilling);
    if (const auto plan = lagging()) return *plan;
    if (bundles_.kernel == Kernel::Columns) return teams_of(16, 1, kSpilling);
    const Plan at_once = teams_of(14, 2, kSpilling);
    return at_once.blocks / at_once.members == bundles_.count && at_once.tiles > at_once.depth ? at_once
                                                                                               : teams_of(16, 1, 1.0);
  }

 private:
  bool has_silu() const { return problem_.activation == Activation::Silu; }

  // Up to so many bytes of input, latency matters more than bandwidth.
  int64_t small_load() const { return limits_.multiprocessors * inputs_ * 64 * kKiB; }

  // Lagging pays over several rounds, unless one slow block can hold up most of the GPU.
  std::optional<Plan> lagging() const {
    const Plan plan = teams_of(16, 1, 0.5);
    const int64_t teams = plan.blocks / plan.members;
    const bool slow_exchange = plan.relay && bundles_.kernel == Kernel::Columns;
    return plan.lag && !slow_exchange && teams >= 3 && bundles_.count > 3 * teams ? std::optional(plan) : std::nullopt;
  }

  // Blocks of so many warps, with so many `resident` on a multiprocessor, that read up to `rings` in a round.
  Plan teams_of(int warps, int resident, double rings) const {
    const Plan plan = pipeline(warps);
    const int64_t blocks = limits_.multiprocessors * resident, least = strategy_ == Strategy::TeamOrRelay ? 1 : 2;
    const int64_t tiles = std::max(ring_room(plan, resident) * rings, 1.0);
    const int64_t needed = std::max(ceil_div(bundles_.warp_tiles, warps * tiles), least);
    // Slices that share sectors of memory must pass through L2 at the same time.
    const int64_t together = problem_.pixel_bytes() % 32 ? bundles_.slices : 1;
    const int64_t teams = evenly(std::max({blocks / needed, std::min(together, blocks / least), int64_t{1}}));
    const int64_t members = std::min(blocks / teams, std::max(bundles_.warp_tiles / warps, least));
    Plan result = divide(plan, teams, members, resident);
    // A relay is a hop longer, but spares all members from polling many slots round after round.
    const int most_slots = bundles_.kernel == Kernel::Planes && bundles_.count > 3 * teams ? 1 : 32;
    const bool crowded = members * plan.width > most_slots * plan.coordinators();
    result.relay = result.exchange && (strategy_ == Strategy::TeamOrRelay ? crowded : strategy_ == Strategy::Relay);
    return result;
  }

  // The fewest teams that finish in as few rounds as `most` would.
  int64_t evenly(int64_t most) const { return ceil_div(bundles_.count, ceil_div(bundles_.count, most)); }

  Plan pipeline(int warps) const {
    Plan plan{.kernel = bundles_.kernel, .lanes = bundles_.lanes, .width = bundles_.width};
    plan.slices = bundles_.slices;
    plan.bundles = bundles_.count;
    plan.sum_rows = warps;
    plan.threads = plan.coordinators() + warps * kWarp;
    return plan;
  }

  static int64_t mailbox(const Plan& plan) { return mailbox_bytes(plan.sum_rows, plan.width); }
  static int64_t tile_bytes(const Plan& plan) { return plan.workers() / kWarp * kWarpTileBytes; }

  int64_t ring_room(const Plan& plan, int resident) const {
    return (limits_.shared_bytes(resident) - mailbox(plan)) / tile_bytes(plan);
  }

  Plan divide(Plan plan, int64_t teams, int64_t members, int resident) const {
    const int64_t rounds = ceil_div(bundles_.count, teams);
    plan.blocks = teams * members;
    plan.members = members;
    plan.exchange = members > 1 && (problem_.backward() || !problem_.fixed_statistics);
    plan.tiles = ceil_div(bundles_.warp_tiles, plan.workers() / kWarp * members);
    plan.depth = std::clamp(ring_room(plan, resident), int64_t{1}, plan.tiles * std::min<int64_t>(rounds, 4));
    plan.lag = rounds > 1 && 2 * plan.tiles <= plan.depth;
    // That makes room for what is read again, or for an output that nearly fits. In a long stream it only hurts.
    plan.evict_first = plan.tiles > plan.depth || bundles_.load() * bundles_.count <= limits_.l2_bytes * 3 / 2;
    plan.shared_bytes = plan.depth * tile_bytes(plan) + mailbox(plan);
    return plan;
  }

  const Problem& problem_;
  const Limits& limits_;
  Strategy strategy_;
  int vector_, inputs_;
  Bundles bundles_;
};

std::optional<Plan> plan_instance_norm(const Problem& problem, const Limits& limits, Strategy strategy, Cut cut) {
  if (cut.accesses == 0) cut = {.strip_bytes = 16 * element_size(problem.dtype), .accesses = 8};
  const Planner planner(problem, limits, strategy);
  if (strategy == Strategy::Packed) return planner.packed(cut.accesses);
  if (strategy == Strategy::Registers) return planner.registers(cut.accesses);
  if (strategy == Strategy::Scalars) {
    const int lanes = ceil_div<int>(cut.strip_bytes, element_size(problem.dtype));
    return planner.scalars(lanes, cut.accesses, std::max(cut.team, 1));
  }
  if (!planner.has_pipeline()) return std::nullopt;
  const Plan plan = strategy == Strategy::Block ? planner.block() : planner.team();
  if (plan.exchange && !limits.cooperative) return std::nullopt;
  return plan;
}

// A lane has up to `accesses` vectors. A block has as many groups as its threads take, or the fewest that it can have.
std::optional<Plan> plan_groups(const Problem& problem, const Limits& limits, Cut cut) {
  if (cut.accesses == 0) cut = {.threads = 128, .accesses = kRegisterVectors};
  const int64_t vector = 16 / element_size(problem.dtype);
  // A warp can hold so many elements. In larger planes, the rough pivot would also show.
  if (problem.channels_last || problem.size > kWarp * kRegisterVectors * vector) return std::nullopt;
  const bool held = problem.size % vector == 0;
  const int accesses = held ? std::min(cut.accesses, kRegisterVectors) : cut.accesses;
  const int lanes = std::min(power_of_two_from(ceil_div(problem.size, accesses * vector)), kWarp);
  // Each block must start at a whole group and at a whole vector.
  const int64_t fewest = std::lcm(problem.group_planes, vector / std::gcd(problem.size, vector));
  if (fewest * lanes > kGroupThreads) return std::nullopt;
  const int planes = fewest * std::max<int64_t>(cut.threads / (fewest * lanes), 1);
  const int run_bytes = held ? 0 : planes * problem.size * problem.inputs() * element_size(problem.dtype);
  const Plan plan{.kernel = held ? Kernel::HeldGroups : Kernel::PackedGroups,
                  .threads = ceil_div(planes * lanes, kWarp) * kWarp,
                  .lanes = lanes,
                  .blocks = ceil_div<int64_t>(problem.planes(), planes),
                  .shared_bytes = run_bytes + planes * kSumBytes,
                  .width = planes};
  return plan.shared_bytes <= limits.shared_bytes(1) ? std::optional(plan) : std::nullopt;
}

std::string name_of(Strategy strategy) { return std::string(kStrategyNames[static_cast<int>(strategy)]); }

// For the strategies on patches.
std::optional<Meeting> meeting_of(Strategy strategy) {
  switch (strategy) {
    case Strategy::Patches: return Meeting::None;
    case Strategy::Cluster: return Meeting::Cluster;
    case Strategy::Cooperative: return Meeting::Cooperative;
    case Strategy::Launches: return Meeting::Launches;
    default: return std::nullopt;
  }
}

Strategy strategy_of(const Plan& plan) {
  if (plan.kernel == Kernel::Packed) return Strategy::Packed;
  if (plan.kernel == Kernel::Registers) return Strategy::Registers;
  if (plan.kernel == Kernel::Scalars) return Strategy::Scalars;
  if (plan.kernel == Kernel::HeldGroups || plan.kernel == Kernel::PackedGroups) return Strategy::Groups;
  if (plan.members == 1) return Strategy::Block;
  return plan.relay ? Strategy::Relay : Strategy::Team;
}

Strategy strategy_of(const PatchPlan& plan) {
  if (plan.meeting == Meeting::None) return Strategy::Patches;
  if (plan.meeting == Meeting::Cluster) return Strategy::Cluster;
  return plan.meeting == Meeting::Cooperative ? Strategy::Cooperative : Strategy::Launches;
}

}  // namespace

std::optional<AnyPlan> try_plan(const Problem& problem, const Limits& limits, Strategy strategy, Cut cut) {
  if (const auto meeting = meeting_of(strategy)) return plan_patches(problem, limits, *meeting, cut);
  if (strategy == Strategy::Groups) return plan_groups(problem, limits, cut);
  if (problem.group_planes > 1) return std::nullopt;
  return plan_instance_norm(problem, limits, strategy, cut);
}

AnyPlan make_plan(const Problem& problem, const Limits& limits, Strategy strategy, Cut cut) {
  if (strategy == Strategy::Auto) return choose_plan(problem, limits);
  if (const auto plan = try_plan(problem, limits, strategy, cut)) return *plan;
  throw std::runtime_error("the forced strategy '" + name_of(strategy) + "' cannot serve this call");
}

Kernel kernel_of(const AnyPlan& any) {
  const Plan* plan = std::get_if<Plan>(&any);
  return plan ? plan->kernel : Kernel::Patches;
}

Grid grid_of(const AnyPlan& plan) {
  const PatchPlan* patches = std::get_if<PatchPlan>(&plan);
  return patches ? patches->grid : std::get<Plan>(plan).grid();
}

size_t workspace_bytes(const AnyPlan& plan) {
  return std::visit([](const auto& each) { return each.workspace_bytes(); }, plan);
}

std::string describe(const Problem& problem, const Limits& limits, const AnyPlan& any) {
  const Strategy strategy = std::visit([](const auto& plan) { return strategy_of(plan); }, any);
  std::string text = R"({"strategy": ")" + name_of(strategy) + '"';
  const auto add = [&](const std::string& name, int64_t value) {
    text += ", \"" + name + "\": " + std::to_string(value);
  };
  const Grid grid = grid_of(any);
  add("blocks", grid.blocks);
  add("threads", grid.threads);
  add("shared_bytes", grid.shared_bytes);
  add("cooperative", grid.cooperative);
  add("cluster", grid.cluster);
  add("workspace_bytes", workspace_bytes(any));
  const auto add_common = [&](const auto& plan) {
    add("bundles", plan.bundles);
    add("tiles", plan.tiles);
    add("depth", plan.depth);
  };
  std::visit(add_common, any);
  if (const PatchPlan* plan = std::get_if<PatchPlan>(&any)) {
    add("lanes", plan->lanes.value);
    add("members", plan->members.value);
    add("strips", plan->strips);
    add("flat", plan->flat);
    add("slices", plan->slices);
    add("accesses", plan->accesses);
  } else {
    add("lanes", std::get<Plan>(any).lanes);
    add("members", std::get<Plan>(any).members);
    add("width", std::get<Plan>(any).width);
  }
  text += R"(, "kernel": ")" + std::string(kKernelNames[static_cast<int>(kernel_of(any))]) + R"(", "costs": {)";
  const Costs costs = costs_of(problem, limits, any);
  for (const auto& [name, cost] : kCostsByName) {
    text += (text.ends_with('{') ? "\"" : ", \"") + std::string(name) + "\": " + std::to_string(costs.*cost);
  }
  return text + "}}";
}

}  // namespace activation::norm
