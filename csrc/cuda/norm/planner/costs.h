// A model of how long a plan takes. A plan has some amount of each cost, and each kernel has a price for it (prices.h).
#pragma once

#include <string_view>
#include <utility>

#include "cuda/norm/planner/plan.h"

namespace activation::norm {

// A wave is the blocks that run at once, whose latencies add to those of the next wave. A step is one vector, or one
// batch of elements, that a thread moves. Traffic is in kilobytes for each multiprocessor.
struct Costs {
  double launch;            // Always 1.
  double waves;             // One after the other.
  double cluster_meetings;  // The waves whose blocks exchange sums in a cluster,
  double global_meetings;   // or through global memory.
  double crowded_barrier;   // 1 if the barrier across the grid may hold up a warp that has work.
  double team_sums;         // The sums that are added between blocks, in thousands,
  double block_sums;        // and by a thread within its block, in tens.
  double warps;             // Of the busiest multiprocessor, for what a thread does once.
  double warp_steps;        // The steps of those warps, in hundreds.
  double serial_steps;      // The steps that a thread takes one after the other, in tens.

  double traffic;           // All that is read and written.
  double unhidden_traffic;  // That over the blocks on a multiprocessor, which hide one another's waits.
  double idle_traffic;      // What the multiprocessors that are idle in the end could have moved.
  double reread_traffic;    // What is read again. It counts twice if it is not even in L2.
  double narrow_traffic;    // The traffic over the sectors in a row, since narrow rows use memory poorly.
  double split_lines;       // The narrow traffic, if rows share cache lines,
  double split_sectors;     // and again if they share sectors.
  double split_beyond_l2;   // The traffic in shared sectors that L2 has no room for.
  double edge_stores;       // The stores of single elements, which keep L2 busy.
};

constexpr std::pair<std::string_view, double Costs::*> kCostsByName[] = {
    {"launch", &Costs::launch},
    {"waves", &Costs::waves},
    {"cluster_meetings", &Costs::cluster_meetings},
    {"global_meetings", &Costs::global_meetings},
    {"crowded_barrier", &Costs::crowded_barrier},
    {"team_sums", &Costs::team_sums},
    {"block_sums", &Costs::block_sums},
    {"warps", &Costs::warps},
    {"warp_steps", &Costs::warp_steps},
    {"serial_steps", &Costs::serial_steps},
    {"traffic", &Costs::traffic},
    {"unhidden_traffic", &Costs::unhidden_traffic},
    {"idle_traffic", &Costs::idle_traffic},
    {"reread_traffic", &Costs::reread_traffic},
    {"narrow_traffic", &Costs::narrow_traffic},
    {"split_lines", &Costs::split_lines},
    {"split_sectors", &Costs::split_sectors},
    {"split_beyond_l2", &Costs::split_beyond_l2},
    {"edge_stores", &Costs::edge_stores},
};
static_assert(sizeof(Costs) == std::size(kCostsByName) * sizeof(double), "Each cost needs its name.");

Costs costs_of(const Problem&, const Limits&, const AnyPlan&);

// Only its differences between the plans for one problem mean anything.
double estimated_microseconds(const Problem&, const Limits&, const AnyPlan&);

}  // namespace activation::norm
