// What a GPU offers to a call, and what a launch asks of it. Planning needs only these and no CUDA, so tests plan for
// GPUs that are not there.
#pragma once

#include <algorithm>
#include <cstdint>

namespace activation::norm {

constexpr int kWarp = 32;
constexpr int kTileVectors = 4;     // The 16-byte vectors that a thread moves at a time, of all inputs together.
constexpr int kPlaneBytes = 24;     // A plane's coefficients,
constexpr int kSumBytes = 8;        // and a pair of its sums.
constexpr int kLargestCluster = 8;  // Every GPU with clusters takes so many blocks.
constexpr int64_t kKiB = 1024;

struct Limits {
  int64_t multiprocessors, shared_per_multiprocessor, shared_per_block, shared_reserved, l2_bytes;
  bool cooperative;  // Whether it takes a launch whose blocks all run at once.
  bool clusters;     // Whether it takes clusters of blocks, which reach one another's shared memory.

  // For each of several blocks on a multiprocessor, which hands it out in units of up to 256 bytes.
  constexpr int64_t shared_bytes(int blocks) const {
    return std::min(shared_per_block, shared_per_multiprocessor / blocks / 256 * 256 - shared_reserved);
  }
};

struct Grid {
  int64_t blocks;
  int threads, shared_bytes;
  bool cooperative;
  int cluster = 1;
};

}  // namespace activation::norm
