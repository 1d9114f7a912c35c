#include "cuda/norm/planner/costs.h"

#include <cmath>

#include "cuda/norm/planner/prices.h"

namespace activation::norm {
namespace {

// What the costs need to know of any kernel's plan.
struct Work {
  int most_threads;     // On a multiprocessor.
  double steps;         // What a thread moves in a round, in vectors or batches.
  int64_t pieces = 0;   // Of the problem, if the blocks take them in rounds.
  double kept = 1;      // The part of the input that is read only once.
  int64_t width = 0;    // The bytes that lie together in what a block moves, unless they are very many.
  bool strips = false;  // Whether those are some of the channels of a row.
  bool splits_sectors = false;
  int edge_stores = 0;  // The single elements that it writes at the two edges of a row.
  double entries = 0;   // The sums that a thread adds for its block,
  double sums = 0;      // and those that the block reads from its team.
  bool crowded_barrier = false;
};

void take_strips(Work& work, const Problem& problem, int64_t width) {
  work.width = width;
  work.strips = true;
  work.splits_sectors = width % 32 != 0 || problem.pixel_bytes() % 32 != 0;
}

Work work_of(const Problem& problem, const Plan& plan) {
  const int bytes = element_size(problem.dtype), inputs = problem.inputs();
  const double vectors = ceil_div<int64_t>(problem.size * bytes / 16, plan.lanes) * inputs;
  if (plan.kernel == Kernel::Packed) return {1536, vectors};
  if (plan.kernel == Kernel::Registers) {
    Work work{.most_threads = 1024, .steps = vectors, .width = plan.lanes * 16};
    work.splits_sectors = problem.size * bytes % 32 != 0;
    work.entries = plan.lanes > kWarp;
    return work;
  }
  if (plan.kernel == Kernel::HeldGroups || plan.kernel == Kernel::PackedGroups) {
    Work work{.most_threads = 1024, .steps = vectors};
    if (plan.kernel == Kernel::HeldGroups) {
      work.width = plan.lanes * 16;
      if (problem.backward() && bytes == 2) work.most_threads = 704;  // It needs up to 88 registers.
    }
    const int readings = bytes == 4 && !problem.backward() ? 2 : 1;  // Of the table: the first finds the pivot.
    work.entries = readings * ceil_div(problem.group_planes, plan.lanes);
    return work;
  }
  Work work{plan.kernel == Kernel::Columns ? kColumnThreads : 1024};
  if (plan.kernel == Kernel::Scalars) {
    work.steps = ceil_div<int64_t>(problem.size, plan.threads / plan.lanes * plan.members * 8 / inputs);
    if (plan.lanes < problem.channels) take_strips(work, problem, plan.lanes * bytes);
    if (plan.lanes > problem.channels) work.width = problem.pixel_bytes();
    work.entries = plan.threads / std::max<double>(plan.lanes, kWarp);
    work.sums = plan.members > 1 ? plan.members * plan.lanes : 0;
    return work;
  }
  work.steps = plan.tiles * kTileVectors;
  work.pieces = int64_t{plan.bundles} * plan.members;
  work.kept = std::min(static_cast<double>(plan.depth) / plan.tiles, 1.0);
  if (problem.channels_last && plan.width < problem.channels) take_strips(work, problem, plan.lanes * 16);
  if (plan.exchange) work.sums = plan.members * plan.width;
  return work;
}

Work work_of(const Problem& problem, const PatchPlan& plan) {
  Work work{kPatchThreads, static_cast<double>(plan.accesses) * problem.inputs()};
  work.pieces = int64_t{plan.bundles} * plan.team.value;
  work.kept = plan.flat || plan.meeting == Meeting::Launches ? 0 : static_cast<double>(plan.depth) / plan.tiles;
  work.width = plan.lanes.value * 16;
  if (plan.strips) take_strips(work, problem, plan.patch_planes * element_size(problem.dtype));
  if (plan.flat) work.splits_sectors = false;
  if (plan.strips && plan.ragged && !plan.flat) work.edge_stores = 16 / element_size(problem.dtype);
  work.entries = static_cast<double>(plan.entries) / (1 << plan.entry_bits);
  if (plan.meeting != Meeting::None) work.sums = static_cast<double>(plan.team.value) * plan.patch_groups;
  work.crowded_barrier = plan.meeting == Meeting::Launches || (plan.grid.cooperative && plan.first_mover == 0);
  return work;
}

}  // namespace

Costs costs_of(const Problem& problem, const Limits& limits, const AnyPlan& plan) {
  const Grid grid = grid_of(plan);
  const Work work = std::visit([&](const auto& each) { return work_of(problem, each); }, plan);
  const int64_t pieces = std::max(work.pieces, grid.blocks), rounds = ceil_div(pieces, grid.blocks);
  // A cluster stays within one part of the GPU, so large ones leave some multiprocessors over.
  const int64_t multiprocessors = ceil_div<int64_t>(limits.multiprocessors * (grid.cluster > 2 ? 7 : 8), 8);
  const int64_t by_memory = limits.shared_per_multiprocessor / (grid.shared_bytes + kKiB);
  const int64_t resident = std::clamp<int64_t>(std::min<int64_t>(work.most_threads / grid.threads, by_memory), 1, 32);

  const double waves = rounds * ceil_div(grid.blocks, multiprocessors * resident);
  // The busiest multiprocessor has so many pieces, and has to issue the instructions of so many warps.
  const double turns = rounds * ceil_div(grid.blocks, multiprocessors), warps = turns * grid.threads / kWarp;
  const double neighbours = std::min(resident, ceil_div(grid.blocks, limits.multiprocessors));

  // These are kilobytes for each multiprocessor.
  const double output = problem.output_bytes() / 1e3 / limits.multiprocessors;
  const double input = output * problem.inputs(), traffic = input + output;
  const double l2 = limits.l2_bytes / 1e3 / limits.multiprocessors;
  const double twice = problem.fixed_statistics && !problem.backward() ? 0 : input * (1 - work.kept);
  const double narrow = work.width ? traffic * 32 / work.width : 0;
  const bool splits_lines = work.strips && (problem.pixel_bytes() % 128 != 0 || work.width % 128 != 0);

  return {
      .launch = 1,
      .waves = waves,
      .cluster_meetings = grid.cluster > 1 ? waves : 0,
      .global_meetings = workspace_bytes(plan) ? waves : 0,
      .crowded_barrier = work.crowded_barrier ? 1.0 : 0,
      .team_sums = turns * work.sums / 1000,
      .block_sums = waves * work.entries / 10,
      .warps = warps,
      .warp_steps = warps * work.steps / 100,
      .serial_steps = waves * work.steps / 10,
      .traffic = traffic,
      .unhidden_traffic = traffic / neighbours,
      .idle_traffic = traffic * (turns * limits.multiprocessors / pieces - 1),
      .reread_traffic = twice + std::max(twice - waves * l2 / 4, 0.0),
      .narrow_traffic = narrow,
      .split_lines = splits_lines ? narrow : 0,
      .split_sectors = work.splits_sectors ? narrow : 0,
      .split_beyond_l2 = work.splits_sectors ? std::max(traffic - l2 / 2, 0.0) : 0,
      .edge_stores = std::min(narrow, l2 / 8) * work.edge_stores / 10,
  };
}

double estimated_microseconds(const Problem& problem, const Limits& limits, const AnyPlan& plan) {
  const Costs amounts = costs_of(problem, limits, plan), prices = prices_of(kernel_of(plan));
  double total = 0;
  for (const auto& [name, cost] : kCostsByName) total += amounts.*cost * prices.*cost;
  return total;
}

}  // namespace activation::norm
