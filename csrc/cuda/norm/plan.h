// How a problem is laid onto the GPU: the choice is made on the host, before any memory is taken.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/device.h"
#include "norm.h"

namespace activation::norm {

enum class Kernel { Packed, Registers, Planes, Columns, ScalarColumns };

// How the blocks that share a plane add up their sums.
enum class Exchange { None, Cluster, Grid };

constexpr int kRegisterVectors = 4;  // What a thread of the Registers kernel holds of each input.

// The steps of loads that a ring keeps in flight, and so the least depth of one that is too small for its data.
constexpr int ring_lookahead(int inputs) { return inputs == 1 ? 8 : 6; }

struct Plan {
  Kernel kernel;
  int threads;      // In a block.
  int lanes;        // Neighbouring threads that share a plane (Packed, Registers) or a row (the columns).
  int64_t blocks;
  int shared_bytes;

  // The rest is for the kernels of staged.cuh.
  Exchange exchange;
  int width;    // The planes in a group: 1, or a slice of the channels.
  int groups;
  int members;  // The blocks in the team that works on a group.
  int steps;    // What a thread reads of a group, in vectors, or in elements for ScalarColumns.
  int depth;    // The steps that stay in shared memory.
  int hints;

  size_t workspace_bytes() const {
    return exchange == Exchange::Grid ? sizeof(uint64_t) * groups * members * width : 0;
  }
};

void launch_packed(const Problem&, const Plan&, const cuda::Device&);
void launch_registers(const Problem&, const Plan&, const cuda::Device&);
void launch_planes(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_columns(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_scalar_columns(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void run_on_gpu(const SampleSums&, const cuda::Device&);

}  // namespace activation::norm
