// Microseconds on Hopper for a unit of each cost (costs.h), in each kernel. A cost that is left out is free there.
// scripts/fit_norm_costs.py fits the prices to the timings of benchmarks/norm_cuts.py, and prints these cases.
#pragma once

#include "cuda/norm/planner/costs.h"

namespace activation::norm {

constexpr Costs prices_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::Packed:
      return {
          .launch = 4.26,
          .waves = 0.103,
          .warps = 0.0244,
          .serial_steps = 1.46,
          .traffic = 0.0254,
          .idle_traffic = 0.0248,
      };
    case Kernel::Registers:
      return {
          .launch = 4.44,
          .block_sums = 2.55,
          .warps = 0.0378,
          .warp_steps = 0.354,
          .serial_steps = 1.3,
          .unhidden_traffic = 0.019,
          .split_sectors = 0.0753,
      };
    case Kernel::Scalars:
      return {
          .launch = 3.73,
          .cluster_meetings = 0.368,
          .team_sums = 1.52,
          .block_sums = 0.149,
          .warps = 0.029,
          .warp_steps = 0.708,
          .serial_steps = 0.339,
          .traffic = 0.0166,
          .unhidden_traffic = 0.0096,
          .idle_traffic = 0.00839,
          .narrow_traffic = 0.00857,
          .split_lines = 0.0093,
          .split_sectors = 0.0172,
      };
    case Kernel::HeldGroups:
      return {
          .launch = 3.58,
          .block_sums = 0.164,
          .warps = 0.0649,
          .warp_steps = 0.0508,
          .serial_steps = 2.43,
          .unhidden_traffic = 0.0159,
          .narrow_traffic = 0.0164,
      };
    case Kernel::PackedGroups:
      return {
          .launch = 3.98,
          .block_sums = 0.142,
          .warps = 0.0696,
          .warp_steps = 0.775,
          .serial_steps = 2.07,
          .unhidden_traffic = 0.016,
          .idle_traffic = 0.00795,
      };
    case Kernel::Planes:
      return {
          .launch = 7.11,
          .global_meetings = 0.0746,
          .team_sums = 15.4,
          .warps = 0.0289,
          .warp_steps = 1.03,
          .serial_steps = 0.0167,
          .traffic = 0.00467,
          .unhidden_traffic = 0.00631,
          .reread_traffic = 0.0736,
      };
    case Kernel::Columns:
      return {
          .launch = 5.86,
          .waves = 0.138,
          .global_meetings = 0.481,
          .team_sums = 0.133,
          .warp_steps = 1.48,
          .serial_steps = 0.178,
          .traffic = 0.00294,
          .unhidden_traffic = 0.00341,
          .idle_traffic = 0.0226,
          .reread_traffic = 0.0265,
          .split_lines = 0.0103,
          .split_sectors = 0.00819,
          .split_beyond_l2 = 0.0199,
      };
    case Kernel::Patches:
      return {
          .launch = 3.73,
          .waves = 1.7,
          .cluster_meetings = 0.183,
          .global_meetings = 2.31,
          .crowded_barrier = 1.34,
          .team_sums = 0.768,
          .block_sums = 0.357,
          .warp_steps = 1.01,
          .serial_steps = 0.95,
          .traffic = 0.00902,
          .unhidden_traffic = 0.00191,
          .idle_traffic = 0.00095,
          .reread_traffic = 0.025,
          .narrow_traffic = 0.0153,
          .split_lines = 0.00898,
          .split_sectors = 0.0286,
          .split_beyond_l2 = 0.00615,
          .edge_stores = 0.152,
      };
  }
  return {};
}

}  // namespace activation::norm
