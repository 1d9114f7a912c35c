// From the sums of single threads to the totals of a team, in the kernel on patches. Each step adds up the columns of a
// table: threads' entries give planes, planes give groups, and the blocks of the team give totals.
//
// Memory lies idle during these steps, so each thread works out its part in them while it waits for its loads.
#pragma once

#include "cuda/norm/common/cluster.cuh"
#include "cuda/norm/common/launch.cuh"
#include "cuda/norm/common/passes.cuh"
#include "cuda/norm/common/slots.cuh"
#include "cuda/norm/patches/shares.h"

namespace activation::norm {

// A thread's part in adding up a table. 2^bits neighbouring lanes share a column, and take turns along its rows.
struct Column {
  int index, lanes, lane;
  int own_rows;  // Those from row `lane` on, `lanes` apart.
  bool present;

  __device__ Column(int columns, int rows, int bits)
      : index(threadIdx.x >> bits), lanes(1 << bits), lane(threadIdx.x & (lanes - 1)), present(index < columns) {
    own_rows = cuda::settled(present ? (rows - lane + lanes - 1) >> bits : 0);
  }

  __device__ bool leads() const { return present && lane == 0; }

  // Gives each lane the column's sum. `read(i)` is the thread's i-th row. If it polls, that is read until it is filled.
  template <int kBatch, bool kPolls = false, typename Read>
  __device__ float2 add(Read read) const {
    float2 sum{};
    if (!__any_sync(0xffffffffu, present)) return sum;
#pragma unroll 1
    for (int first = 0; first < own_rows; first += kBatch) {
      float2 parts[kBatch];
      for (bool waiting = true; waiting;) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) parts[i] = i == 0 || first + i < own_rows ? read(first + i) : float2{};
        waiting = false;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) waiting |= kPolls && is_empty(parts[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; i += 4) sum = sum + ((parts[i] + parts[i + 1]) + (parts[i + 2] + parts[i + 3]));
    }
#pragma unroll
    for (int mask = 1; mask < kWarp; mask *= 2) {
      const float2 other = from_lane(sum, mask);
      if (mask < lanes) sum = sum + other;
    }
    return sum;
  }
};

// Marks this block's slots for all its rounds.
__device__ inline void mark_slots(const PatchPlan& plan, uint64_t* slots) {
  const int rank = plan.team.remainder(blockIdx.x);
#pragma unroll 1
  for (uint32_t bundle = plan.team.quotient(blockIdx.x); bundle < plan.bundles; bundle += plan.teams) {
#pragma unroll 1
    for (int column = threadIdx.x; column < plan.slot_columns(); column += blockDim.x) {
      mark_empty(slots + plan.first_slot(bundle) + plan.slot(rank, column));
    }
  }
}

// Every block needs the totals of its groups. That of a plane is needed only by the member that writes its results,
// and the members take turns along the planes. A block's totals are those of its groups, and then those of its turns.
//
// All threads of a block call each step. `plane` is the one that the thread sees to, if the patch has so many.
template <int V, int M>
class PatchSums {
 public:
  __device__ PatchSums(const Problem& problem, const PatchPlan& plan, const Patch& patch, int plane, uint64_t* slots)
      : plan_(plan),
        patch_(patch),
        plane_(plane),
        slots_(slots),
        of_entries_(patch.planes, plan.entries, plan.entry_bits),
        of_planes_(groups(), group_planes(), plan.plane_bits) {
    entries_ = settled_array<float2>(plan.entries_at);
    first_entry_ = patch.first_entry<V, M>(problem, plan, of_entries_.index) + of_entries_.lane * plan.entry_step;
    first_entry_ = cuda::settled(first_entry_);
    first_plane_ = cuda::settled(of_planes_.index * group_planes() + of_planes_.lane);
    group_total_ = settled_array<float2>(plan.totals_at, plan.group_planes.quotient(plane) * plan.senders());
    if (plan.meeting == Meeting::Cluster) inbox().open();
  }

  __device__ void await_cluster() const {
    if (plan_.meeting != Meeting::Cluster) return;
    inbox().await_others(groups() * plan_.team.value + turns() * plan_.members.value);
  }

  __device__ void hand_in(const Share<V, M>& share, const float2 (&sums)[M]) const {
    if (!share.mask) return;
#pragma unroll
    for (int i = 0; i < M; ++i) entries_[spread(share.entry + i)] = sums[i];
  }

  // Adds up what was handed in, and passes it on to the team.
  template <typename Pass>
  __device__ void publish(const Plane* coefficients) const {
    const int step = plan_.entry_step << plan_.entry_bits;
    __syncthreads();
    float2 sum = of_entries_.add<M == 1 ? 4 : 8>([&](int i) { return entries_[spread(first_entry_ + i * step)]; });
    Column column = of_entries_;
    if (plan_.group_planes.value > 1) {
      float2* const planes = shared_array<float2>(plan_.planes_at);
      if (column.leads()) planes[column.index] = sum;
      column = of_planes_;
      __syncthreads();
      if (plan_.planes_follow && plane_ < patch_.planes) publish_plane(planes[plane_]);
      sum = column.add<4>([&](int i) {
        const int plane = first_plane_ + i * column.lanes;
        return Pass::weigh(coefficients[spread(plane)], planes[plane]);
      });
    }
    if (column.present) publish_group(column, sum);
  }

  // After this, the totals are there.
  __device__ void meet() const {
    if (plan_.meeting == Meeting::Cluster) return inbox().await_sums();
    if (plan_.meeting != Meeting::None) gather();
    __syncthreads();
  }

  __device__ bool writes() const { return plan_.members.remainder(plane_) == patch_.member; }
  __device__ float2 group_total() const { return Inbox::add(group_total_, plan_.senders()); }

  // For the thread that writes.
  __device__ float2 plane_total() const {
    if (!plan_.planes_follow) return {};
    return Inbox::add(total(groups() + plan_.members.quotient(plane_)), min(plan_.senders(), plan_.members.value));
  }

 private:
  __device__ int group_planes() const { return min(plan_.group_planes.value, patch_.planes); }
  __device__ int groups() const { return plan_.group_planes.quotient(patch_.planes - 1) + 1; }
  __device__ int turns() const {
    return plan_.planes_follow ? plan_.members.quotient(patch_.planes - patch_.member + plan_.members.value - 1) : 0;
  }
  __device__ int first_of_slice() const { return patch_.slice * plan_.members.value; }
  __device__ int rank() const { return first_of_slice() + patch_.member; }
  __device__ Inbox inbox() const { return Inbox(shared_array<uint64_t>(plan_.barrier_at)); }

  // In a cluster, a total is still in parts: one from each sender.
  __device__ float2* total(int index) const { return shared_array<float2>(plan_.totals_at) + index * plan_.senders(); }

  __device__ void publish_group(const Column& column, float2 sum) const {
    if (plan_.meeting == Meeting::Cluster) {
#pragma unroll 1
      for (int other = column.lane; other < plan_.senders(); other += column.lanes) {
        inbox().send(other, total(column.index) + rank(), sum);
      }
    } else if (column.lane == 0 && plan_.meeting == Meeting::None) {
      *total(column.index) = sum;
    } else if (column.lane == 0) {
      write_slot(slots_ + plan_.slot(rank(), column.index), sum);
    }
  }

  __device__ void publish_plane(float2 sum) const {
    float2* const parts = total(groups() + plan_.members.quotient(plane_));
    if (plan_.meeting == Meeting::Cluster) {
      inbox().send(first_of_slice() + plan_.members.remainder(plane_), parts + patch_.member, sum);
    } else if (plan_.meeting == Meeting::None) {
      *parts = sum;
    } else {
      write_slot(slots_ + plan_.slot(rank(), plan_.patch_groups + plane_), sum);
    }
  }

  __device__ void gather() const {
    const int index = threadIdx.x >> plan_.block_bits, turn = index - groups();
    const int first_slot =
        turn < 0 ? plan_.slot(0, index)
                 : plan_.slot(first_of_slice(), plan_.patch_groups + patch_.member + turn * plan_.members.value);
    const Column column(groups() + turns(), turn < 0 ? plan_.team.value : plan_.members.value, plan_.block_bits);
    const uint64_t* const slots = slots_ + (first_slot + column.lane);
    const float2 sum = column.add<8, true>([&](int i) { return read_slot(slots + i * column.lanes); });
    if (column.leads()) *total(index) = sum;
  }

  const PatchPlan& plan_;
  const Patch& patch_;
  int plane_;
  uint64_t* slots_;  // The team's.
  Column of_entries_, of_planes_;
  float2 *entries_, *group_total_;
  int first_entry_, first_plane_;
};

}  // namespace activation::norm
