// Runs a pass on the GPU: finds out what the GPU offers, plans for that, and launches the plan's kernel.
#pragma once

#include <functional>
#include <string>

#include "cuda/device.h"
#include "cuda/norm/planner/plan.h"

namespace activation::norm {

// Gives so many bytes on the device, which stay the call's own until its kernels have run.
using Allocator = std::function<void*(size_t bytes)>;

void run_on_gpu(const Problem&, const cuda::Device&, const Allocator&);
void run_on_gpu(const SampleSums&, const cuda::Device&);

// The plan that run_on_gpu would try first, as JSON.
std::string describe_plan(const Problem&, const cuda::Device&);

// For tests. Until the next call, all threads plan with this strategy ("auto" for none), and as if the GPU had so
// many multiprocessors, with at most so much shared memory each (0 for what it has).
void force_plan(std::string strategy, int64_t multiprocessors, int64_t shared_bytes);

// Adds a cut to a forced strategy.
void force_cut(int64_t strip_bytes, int64_t threads, int64_t accesses, int64_t resident, int64_t team, int64_t rounds,
               bool flat);

// What a launcher throws if the driver has no room for blocks that must run at the same time. Nothing has run then.
struct TeamRefused {};

void launch_packed(const Problem&, const Plan&, const cuda::Device&);
void launch_registers(const Problem&, const Plan&, const cuda::Device&);
void launch_scalars(const Problem&, const Plan&, const cuda::Device&);
void launch_groups(const Problem&, const Plan&, const cuda::Device&);
void launch_planes(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_columns(const Problem&, const Plan&, void* workspace, const cuda::Device&);
void launch_flat(const Problem&, const void* coefficients, const cuda::Device&);
void launch_spoil_planes(const Problem&, const cuda::Device&);
void launch_patches(const Problem&, const PatchPlan&, void* workspace, const cuda::Device&);

// Whether both the GPU and the code that it runs know clusters.
bool has_clusters(const cuda::Device&);

}  // namespace activation::norm
