// The plan of the kernel on patches (patches.cuh), which serves any groups in either layout.
//
// A bundle is one or more whole groups, and a team of blocks takes it. Each block has a patch of it: some neighbouring
// planes, at some of their positions. The team's `members` take turns along the positions, and only a bundle of one
// group is also cut across its planes, into `slices`. A block lays its threads over its patch in one of two ways:
//
//   runs    A run is memory without a gap: a contiguous plane, or a whole channels-last sample. Each row of threads
//           walks one run. Its lanes span a whole number of pixels, so that a thread stays with its channels.
//   strips  A strip is some of the channels of a channels-last sample. Each row of threads takes one pixel at a time.
#pragma once

#include <cstddef>

#include "cuda/divisor.h"
#include "cuda/norm/planner/limits.h"
#include "norm.h"

namespace activation::norm {

constexpr int kPatchThreads = 512;  // The most on a multiprocessor: each may keep eight planes, in 128 registers.
constexpr int kTilesAhead = 3;      // What a thread has in flight while it sums.

// Where a plane is in an array in shared memory. The gaps put threads that are eight planes apart on different banks.
constexpr int spread(int plane) { return plane + (plane >> 3); }

// How the blocks of a team learn one another's sums.
enum class Meeting {
  None,         // They need not: a team is one block, or the statistics are fixed.
  Cluster,      // Through one another's shared memory (cluster.cuh).
  Cooperative,  // Through slots in global memory, with all blocks running at once (slots.cuh).
  Launches,     // One launch sums and a second maps, so no block waits for another. This works everywhere.
};

// A small input leaves the kernel a few microseconds, so all that the host can work out is here.
struct PatchPlan {
  Grid grid;
  Meeting meeting;
  bool strips;        // Else runs.
  bool ragged;        // Whether any vector is shared with another patch, or has elements of several pixels.
  bool flat;          // Whether flat.cuh maps.
  int run_alignment;  // A run's vectors start at the multiple of so many elements before it.
  int first_mover;    // Where there is room, one warp moves nothing and sees to the barrier across the grid.
  int rows;
  cuda::Divisor lanes;
  cuda::Divisor channels, group_planes;  // The problem's.

  uint32_t bundles, teams;
  uint32_t span;  // No bundle crosses a multiple of so many planes.
  cuda::Divisor span_bundles;
  int bundle_planes, patch_planes;
  int slices;
  cuda::Divisor members, team;  // The team is slices × members.

  int accesses;       // The vectors of each input that a thread moves. Some move fewer.
  int64_t stride;     // The elements from one to the next.
  int tiles, depth;   // Those vectors in tiles, and the tiles that stay in shared memory.
  int last_slot;      // Where the last tile is there.
  int ring_vectors;   // The room of a thread there.
  bool evict_first;   // Whether L2 should drop the input first, once it has been read for the last time,
  bool evict_output;  // and likewise the output.

  // The threads hand in `entries` sums for each plane, `entry_step` apart in one array. A strip's first plane has
  // `margin` entries before it, for the elements of its neighbour.
  int entries, entry_step, margin;
  int patch_groups;
  bool planes_follow;                      // See needs_plane_totals.
  bool has_results;                        // Whether anything is written for each plane.
  int entry_bits, plane_bits, block_bits;  // The logarithms of the lanes that share a column of each table.
  int entries_at, planes_at, totals_at, coefficients_at, barrier_at;  // Offsets in shared memory.
  uint32_t flat_planes;  // The planes whose coefficients follow the slots in the workspace.

  // The parts in which a total arrives: one from each block of a cluster, or else one.
  constexpr int senders() const { return grid.cluster; }

  // A team's slots lie column by column, so that the lanes which add one up read whole sectors.
  constexpr int slot_columns() const { return patch_groups + (planes_follow ? patch_planes : 0); }
  constexpr int slot(int rank, int column) const { return column * team.value + rank; }
  constexpr size_t first_slot(uint32_t bundle) const { return size_t{bundle} * (team.value * slot_columns()); }

  constexpr size_t slots() const {
    return meeting == Meeting::Cooperative || meeting == Meeting::Launches ? first_slot(bundles) : 0;
  }
  constexpr size_t workspace_bytes() const { return sizeof(uint64_t) * slots() + size_t{kPlaneBytes} * flat_planes; }
};

// The free choices in a plan. choice.cpp makes them. The other kernels use those that apply to them.
struct Cut {
  int strip_bytes;  // The width of a strip. A sample whose pixels are not much wider is taken as a run.
  int threads;      // The most in a block.
  int accesses;     // The fewest for a thread, where the patch is small enough to give the choice.
  int resident;     // The blocks that share a multiprocessor.
  int team;         // The blocks for a bundle, or 0 to divide the whole GPU so that it takes so many
  int rounds;       // rounds.
  bool flat;        // Whether to leave the map of strips to flat.cuh.
};

// Whether a team needs the totals of single planes as well as those of groups.
bool needs_plane_totals(const Problem&);

// A cut of zeros stands for a usual one. If the team needs a meeting and cannot have this one, it takes two launches.
PatchPlan plan_patches(const Problem&, const Limits&, Meeting, Cut);

}  // namespace activation::norm
