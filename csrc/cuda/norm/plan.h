// How a problem is laid onto the GPU: the choice is made on the host, before any memory is taken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "cuda/device.h"
#include "norm.h"

namespace activation::norm {

enum class Kernel { Packed, Registers, Planes, Columns, ScalarColumns };

constexpr int kWarp = 32;
constexpr int kRegisterVectors = 4;  // What a thread of the Registers kernel holds of each input.
constexpr int kTileVectors = 4;      // What a worker of the pipeline moves at a time, of all inputs together.
constexpr int kTileRows = 8;         // And what it moves of each input, in ScalarColumns.
constexpr int kColumnThreads = 640;  // The Columns kernel needs 96 registers. The others fit 1024 threads.

// The shared memory of pipeline.cuh's Mailbox.
constexpr int mailbox_bytes(int sum_rows, int width) { return (4 * 24 + 2 * sum_rows * 8) * width; }

struct Plan {
  Kernel kernel;
  int threads;  // In a block.
  int lanes;    // Neighbouring threads that share a plane (Packed, Registers) or a row (the columns).
  int64_t blocks;
  int shared_bytes;

  // The rest is for the kernels of pipeline.cuh.
  int width;  // The planes in a group, 1 or a slice of the channels, rounded up to a power of two.
  int slices, groups;
  int sum_rows;      // The sums of each plane that a block's workers hand in.
  int members;       // The blocks in the team that works on a group.
  bool exchange;     // Whether they need one another's sums.
  bool relay;        // Whether they add them in two hops.
  int tiles;         // What a block reads of a group.
  int depth;         // The tiles in its ring.
  int lag;           // 1 if it reads the next group before it writes this one, else 0.
  bool evict_first;  // Whether L2 should drop the input first, once it has been read for the last time.

  constexpr int coordinators() const { return width > kWarp ? width : kWarp; }
  constexpr int workers() const { return threads - coordinators(); }
  constexpr size_t workspace_bytes() const { return exchange ? sizeof(uint64_t) * groups * (members + 1) * width : 0; }
};

// Throws if a forced strategy cannot serve the problem.
Plan make_plan(const Problem&, const cuda::Device&);

// For tests. Until the next call, all threads plan with this strategy ("auto" for none), and as if the GPU had at
// most so many multiprocessors with so much shared memory each (0 for no limit).
void force_plan(std::string strategy, int64_t multiprocessors, int64_t shared_bytes);

void run_on_gpu(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void run_on_gpu(const SampleSums&, const cuda::Device&);

void launch_packed(const Problem&, const Plan&, const cuda::Device&);
void launch_registers(const Problem&, const Plan&, const cuda::Device&);
void launch_planes(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_columns(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_scalar_columns(const Problem&, const Plan&, void* workspace, const cuda::Device&);

}  // namespace activation::norm
