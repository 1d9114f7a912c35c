// How a problem is laid onto the GPU: the choice is made on the host, before any memory is taken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "cuda/norm/planner/limits.h"
#include "cuda/norm/planner/patch_plan.h"
#include "norm.h"

namespace activation::norm {

enum class Kernel { Packed, Registers, Scalars, HeldGroups, PackedGroups, Planes, Columns, Patches };
constexpr std::string_view kKernelNames[] = {"Packed",       "Registers", "Scalars", "HeldGroups",
                                             "PackedGroups", "Planes",    "Columns", "Patches"};

constexpr int kRegisterVectors = 4;  // What a thread of Registers or HeldGroups holds of each input.
constexpr int kHeldScalars = 32;     // What a thread of the Scalars kernel holds, of all inputs together.
constexpr int kScalarThreads = 512;
constexpr int kGroupThreads = 512;
constexpr int kColumnThreads = 640;  // The Columns kernel needs 96 registers. Planes fits 1024 threads.

// The shared memory of pipeline.cuh's Mailbox.
constexpr int mailbox_bytes(int sum_rows, int width) { return (4 * kPlaneBytes + 2 * sum_rows * kSumBytes) * width; }

// For all kernels but the general one, which has a PatchPlan.
struct Plan {
  Kernel kernel;
  int threads;  // In a block.
  int lanes;    // Neighbouring threads that share a plane, or in channels-last input a row.
  int64_t blocks;
  int shared_bytes;
  // The planes in a bundle. In groups.cuh they are whole groups. In the pipeline they are 1 or a slice of the channels,
  // rounded up to a power of two.
  int width;

  // The rest is for the kernels of pipeline.cuh.
  int slices, bundles;
  int sum_rows;      // The sums of each plane that a block's workers hand in: one for each warp.
  int members = 1;   // The blocks in the team that works on a bundle, or in a cluster of the Scalars kernel.
  bool exchange;     // Whether they need one another's sums.
  bool relay;        // Whether they add them in two hops.
  int tiles;         // What a block reads of a bundle.
  int depth;         // The tiles in its ring.
  int lag;           // 1 if it reads the next bundle before it writes this one, else 0.
  bool evict_first;  // Whether L2 should drop the input first, once it has been read for the last time.

  constexpr Grid grid() const {
    return {blocks, threads, shared_bytes, exchange, kernel == Kernel::Scalars ? members : 1};
  }
  constexpr int coordinators() const { return width > kWarp ? width : kWarp; }
  constexpr int workers() const { return threads - coordinators(); }
  constexpr size_t workspace_bytes() const { return exchange ? sizeof(uint64_t) * bundles * (members + 1) * width : 0; }
};

// The last is only for choosing, and cannot be forced: the plan that it gives is a Team, a Relay or even a Block.
enum class Strategy {
  Auto,
  Packed,
  Registers,
  Scalars,
  Groups,
  Block,
  Team,
  Relay,
  Patches,
  Cluster,
  Cooperative,
  Launches,
  TeamOrRelay
};
constexpr std::string_view kStrategyNames[] = {"auto", "packed", "registers", "scalars", "groups",      "block",
                                               "team", "relay",  "patches",   "cluster", "cooperative", "launches"};

using AnyPlan = std::variant<Plan, PatchPlan>;

// Nothing, if the strategy cannot serve the problem. Only make_plan takes Auto.
std::optional<AnyPlan> try_plan(const Problem&, const Limits&, Strategy, Cut);

// The fastest plan. Tests and benchmarks may force a strategy and its cut. One that cannot serve the problem throws.
AnyPlan make_plan(const Problem&, const Limits&, Strategy = Strategy::Auto, Cut = {});

Kernel kernel_of(const AnyPlan&);
Grid grid_of(const AnyPlan&);
size_t workspace_bytes(const AnyPlan&);

// A JSON object with the strategy and its geometry.
std::string describe(const Problem&, const Limits&, const AnyPlan&);

}  // namespace activation::norm
