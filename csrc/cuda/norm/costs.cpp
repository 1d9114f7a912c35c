#include "cuda/norm/costs.h"

#include <cmath>
#include <numeric>

namespace activation::norm {
namespace {

// Microseconds on an H100 for a unit of each cost, in the order of Kernel. scripts/fit_norm_costs.py fits them to the
// timings of benchmarks/norm_cuts.py.
constexpr Costs kMicroseconds[] = {
    // Packed
    {4.26, 0.103, 0, 0, 0, 0, 0, 0.0244, 0, 1.46, 0.0254, 0, 0.0248, 0, 0, 0, 0, 0, 0},
    // Registers
    {4.44, 0, 0, 0, 0, 0, 2.55, 0.0378, 0.354, 1.3, 0, 0.019, 0, 0, 0, 0, 0.0753, 0, 0},
    // Scalars
    {3.73, 0, 0.368, 0, 0, 1.52, 0.149, 0.029, 0.708, 0.339, 0.0166, 0.0096, 0.00839, 0, 0.00857, 0.0093, 0.0172, 0, 0},
    // Planes
    {7.11, 0, 0, 0.0746, 0, 15.4, 0, 0.0289, 1.03, 0.0167, 0.00467, 0.00631, 0, 0.0736, 0, 0, 0, 0, 0},
    // Columns
    {5.86, 0.138, 0, 0.481, 0, 0.133, 0, 0, 1.48, 0.178, 0.00294, 0.00341, 0.0226, 0.0265, 0, 0.0103, 0.00819, 0.0199,
     0},
    // Patches
    {3.73, 1.7, 0.183, 2.31, 1.34, 0.768, 0.357, 0, 1.01, 0.95, 0.00902, 0.00191, 0.00095, 0.025, 0.0153, 0.00898,
     0.0286, 0.00615, 0.152},
};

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

  // A wave is the pieces that run at once. Its latencies add to those of the next.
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
      1,
      waves,
      grid.cluster > 1 ? waves : 0,                               // Meetings in a cluster,
      workspace_bytes(plan) ? waves : 0,                          // and in global memory,
      work.crowded_barrier ? 1.0 : 0,                             // whose barrier may hold up a warp that has work.
      turns * work.sums / 1000,                                   // The sums that are added between blocks,
      waves * work.entries / 10,                                  // and within one.
      warps,                                                      // What a thread does once,
      warps * work.steps / 100,                                   // and for each step,
      waves * work.steps / 10,                                    // which it takes one after the other.
      traffic,                                                    // Each byte.
      traffic / neighbours,                                       // Fewer blocks hide less of one another's waits.
      traffic * (turns * limits.multiprocessors / pieces - 1),    // Some multiprocessors are idle in the end.
      twice + std::max(twice - waves * l2 / 4, 0.0),              // What is read again, and then not even from L2.
      narrow,                                                     // Narrow rows use memory poorly,
      splits_lines ? narrow : 0,                                  // worse if they share its lines,
      work.splits_sectors ? narrow : 0,                           // and worst if they share sectors,
      work.splits_sectors ? std::max(traffic - l2 / 2, 0.0) : 0,  // above all when L2 is full.
      std::min(narrow, l2 / 8) * work.edge_stores / 10,           // Stores of single elements keep L2 busy.
  };
}

double estimated_microseconds(const Problem& problem, const Limits& limits, const AnyPlan& plan) {
  const Costs costs = costs_of(problem, limits, plan);
  return std::inner_product(costs.begin(), costs.end(), kMicroseconds[static_cast<int>(kernel_of(plan))].begin(), 0.0);
}

}  // namespace activation::norm
