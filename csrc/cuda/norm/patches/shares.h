// Who moves what in the kernel on patches (see patch_plan.h). This is plain C++, so that a test can follow every
// thread of a plan without a GPU.
#pragma once

#include "cuda/norm/planner/patch_plan.h"

namespace activation::norm {

// What one block has of a bundle.
struct Patch {
  int slice, member;
  uint32_t span_plane, first_plane;  // The first planes of its span and of itself.
  int planes;

  constexpr Patch(const PatchPlan& plan, uint32_t bundle, uint32_t rank)
      : slice(plan.members.quotient(rank)), member(plan.members.remainder(rank)) {
    const uint32_t bundle_start = plan.span_bundles.remainder(bundle) * plan.bundle_planes;
    const uint32_t bundle_end = std::min(bundle_start + plan.bundle_planes, plan.span);
    const uint32_t start = bundle_start + slice * plan.patch_planes;
    span_plane = plan.span_bundles.quotient(bundle) * plan.span;
    first_plane = span_plane + start;
    planes = std::min<uint32_t>(plan.patch_planes, bundle_end - start);
  }

  // Where its first plane starts.
  constexpr int64_t offset(const Problem& problem, const PatchPlan& plan) const {
    return plan.strips ? span_plane * problem.size + (first_plane - span_plane) : first_plane * problem.size;
  }

  // The first entry that holds sums of one of its planes. The others follow, the plan's entry_step apart.
  template <int V, int M>
  constexpr int first_entry(const Problem& problem, const PatchPlan& plan, int plane) const {
    if (M == 1) return plane * plan.lanes.value;
    if (plan.strips || !plan.ragged) return plane + plan.margin;
    const uint32_t run = plan.channels.quotient(plane), run_plane = first_plane + run * plan.channels.value;
    const uint32_t before = run_plane * static_cast<uint32_t>(problem.size) & (plan.run_alignment - 1);
    return run * plan.lanes.value * V + plan.channels.remainder(plane + before);
  }
};

// What one thread has of a patch: `count` aligned vectors of V elements, the plan's stride apart from element `first`
// on. A vector has elements of M planes, which is 1 or V, and the same ones in each vector. A mask has a bit for each
// element that belongs to the thread.
template <int V, int M>
class Share {
 public:
  static constexpr uint32_t kWhole = (1u << V) - 1;

  int64_t first = 0;
  int count = 0;
  uint32_t mask = 0;     // Of every vector,
  bool uneven = false;   // unless those at the two ends of a run have fewer: see mask_of.
  bool clipped = false;  // Whether the last vector reaches past the end of the tensor.
  int entry = 0;         // With any mask, its M sums go to the entries from this one on.

  // The first threads of a block may be no movers, and have negative numbers.
  constexpr Share(const Problem& problem, const PatchPlan& plan, const Patch& patch, int mover) {
    const int row = plan.lanes.quotient(mover), lane = plan.lanes.remainder(mover);
    if (mover < 0 || row >= plan.rows) return;
    if (M > 1 && plan.strips) {
      walk_strip(problem, plan, patch, row, lane);
    } else {
      walk_run(problem, plan, patch, row, lane);
    }
    if (plan.ragged) clipped = count > 0 && last_offset(plan) + V > problem.planes() * problem.size;
  }

  constexpr int64_t last_offset(const PatchPlan& plan) const { return first + (count - 1) * plan.stride; }

  constexpr uint32_t mask_of(int access) const { return access == count - 1 ? last_ : access == 0 ? head_ : mask; }

  // The planes of its elements, counted from the patch's first. An element outside the mask gets any of them.
  constexpr void find_planes(const PatchPlan& plan, const Patch& patch, int (&planes)[M]) const {
    const int channels = plan.strips ? INT32_MAX : plan.channels.value;
    int channel = channel_;
    for (int& plane : planes) {
      plane = std::clamp(run_plane_ + channel, 0, patch.planes - 1);
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  }

 private:
  // The elements from `begin` up to `end`, of those that the vector has.
  static constexpr uint32_t between(int begin, int end) {
    return kWhole << std::clamp(begin, 0, V) & kWhole >> (V - std::clamp(end, 0, V));
  }

  // The plan counts the accesses of the longest share. None is more than two shorter.
  constexpr void stop_at(const PatchPlan& plan, int64_t start, int64_t end) {
    const int64_t excess = start + (plan.accesses - 1) * plan.stride - end;
    count = std::max(plan.accesses - (excess >= 0) - (excess >= plan.stride), 0);
  }

  constexpr void walk_run(const Problem& problem, const PatchPlan& plan, const Patch& patch, int row, int lane) {
    const uint32_t channels = M > 1 ? plan.channels.value : 1;
    run_plane_ = row * channels;
    if (run_plane_ >= patch.planes) return;
    const int64_t begin = (patch.first_plane + run_plane_) * problem.size, end = begin + channels * problem.size;
    const int before = begin & (plan.run_alignment - 1);
    const int from_begin = (patch.member * plan.lanes.value + lane) * V - before;
    first = begin + from_begin;
    stop_at(plan, first, end);
    mask = head_ = last_ = kWhole;
    if (plan.ragged) {
      head_ = between(-from_begin, V);
      last_ = between(0, std::min<int64_t>(end - last_offset(plan), V)) & (count == 1 ? head_ : kWhole);
      uneven = (head_ & last_) != kWhole;
    }
    entry = (row * plan.lanes.value + lane) * M;
    if (M == 1) return;
    // A row of lanes spans whole pixels, so the elements before a run's first have the channels of the row's last.
    const uint32_t place = (plan.lanes.value + lane) * V - before;
    channel_ = plan.channels.remainder(place);
    if (!plan.ragged) entry = plan.channels.quotient(lane * V) * plan.entry_step + run_plane_ + channel_;
  }

  constexpr void walk_strip(const Problem& problem, const PatchPlan& plan, const Patch& patch, int row, int lane) {
    const uint32_t pixel = patch.member * plan.rows + row, channels = plan.channels.value;
    const int64_t sample = patch.span_plane * problem.size;
    const int64_t begin = sample + int64_t{pixel} * channels + (patch.first_plane - patch.span_plane);
    channel_ = lane * V - static_cast<int>(begin & (V - 1));
    entry = row * plan.entry_step + plan.margin + channel_;
    first = begin + channel_;
    mask = head_ = last_ = between(-channel_, patch.planes - channel_);
    if (mask) stop_at(plan, begin, sample + channels * problem.size);
  }

  uint32_t head_ = 0, last_ = 0;
  int run_plane_ = 0, channel_ = 0;
};

}  // namespace activation::norm
