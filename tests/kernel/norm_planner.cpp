// Plans the problems on its standard input, one a line, and prints a JSON array for each: the plan, and what is wrong
// with it, if anything. For a small plan on patches it follows every thread, as the kernel would.

#include <iostream>
#include <utility>
#include <vector>

#include "cuda/norm/patches/shares.h"
#include "cuda/norm/planner/plan.h"

using namespace activation;
using namespace activation::norm;

constexpr int kUnwritten = -1, kNeighbour = -2;
constexpr int64_t kMostElements = 400'000;

template <int V, int M>
class Rehearsal {
 public:
  Rehearsal(const Problem& problem, const PatchPlan& plan)
      : problem_(problem), plan_(plan), visits_(problem.planes() * problem.size) {
    require(plan.bundle_planes % problem.group_planes == 0, "a bundle splits a group");
    require(plan.slices == 1 || plan.bundle_planes == problem.group_planes, "several groups are sliced");
    require(plan.grid.blocks % plan.team.value == 0, "a team is incomplete");
    const int totals = (plan.coefficients_at - plan.totals_at) / kSumBytes / plan.senders();
    const bool gathers = plan.meeting == Meeting::Cooperative || plan.meeting == Meeting::Launches;
    require(!gathers || totals << plan.block_bits <= plan.grid.threads, "a total has no thread");
    for (uint32_t bundle = 0; bundle < plan.bundles; ++bundle) {
      for (int rank = 0; rank < plan.team.value; ++rank) follow_block(Patch(plan, bundle, rank));
    }
    for (const int count : visits_) require(count == 1, "an element is not moved exactly once");
  }

 private:
  static void require(bool condition, const char* fault) {
    if (!condition) throw fault;
  }

  void follow_block(const Patch& patch) {
    require(patch.planes > 0 && patch.planes <= plan_.grid.threads - plan_.first_mover, "a plane has no thread");
    // The plane whose sums lie in each place.
    std::vector<int> places((plan_.planes_at - plan_.entries_at) / kSumBytes, kUnwritten);
    const auto place_of = [&](int entry) -> int& {
      require(entry >= 0 && spread(entry) < std::ssize(places), "an entry has no room");
      return places[spread(entry)];
    };
    for (int thread = 0; thread < plan_.grid.threads; ++thread) {
      const Share<V, M> share(problem_, plan_, patch, thread - plan_.first_mover);
      int planes[M];
      share.find_planes(plan_, patch, planes);
      for (int i = 0; i < M && share.mask; ++i) {
        const int plane = share.mask >> i & 1 ? planes[i] : kNeighbour;
        require(std::exchange(place_of(share.entry + i), plane) == kUnwritten, "an entry is written twice");
      }
      follow_thread(patch, share, planes);
    }
    for (int plane = 0; plane < patch.planes; ++plane) {
      const int first = patch.first_entry<V, M>(problem_, plan_, plane);
      for (int row = 0; row < plan_.entries; ++row) {
        const int found = std::exchange(place_of(first + row * plan_.entry_step), kUnwritten);
        require(found == plane, "a plane adds an entry that is not its own");
      }
    }
    for (const int plane : places) require(plane < 0, "an entry is never added");
  }

  void follow_thread(const Patch& patch, const Share<V, M>& share, const int (&planes)[M]) {
    require(share.count <= plan_.accesses, "a thread has too many accesses");
    const int read_again = (plan_.tiles - plan_.depth) * kTileVectors / problem_.inputs();
    require(share.count == 0 || share.count - share.clipped >= read_again, "a tile that is read again is not whole");
    for (int access = 0; access < share.count; ++access) {
      const int64_t offset = share.first + access * plan_.stride, elements = visits_.size();
      const bool whole = !share.clipped || access < share.count - 1;
      require(offset % V == 0, "an access is misaligned");
      require(offset >= 0 && offset < elements && whole == (offset + V <= elements), "an access leaves the tensor");
      const uint32_t mask = share.uneven ? share.mask_of(access) : share.mask;
      for (int i = 0; i < V; ++i) {
        if (!(mask >> i & 1)) continue;
        const int64_t plane = patch.first_plane + planes[i % M];
        require(offset + i < elements && plane_at(offset + i) == plane, "an element goes to the wrong plane");
        ++visits_[offset + i];
      }
    }
  }

  int64_t plane_at(int64_t offset) const {
    if (!problem_.channels_last) return offset / problem_.size;
    return offset / (problem_.size * problem_.channels) * problem_.channels + offset % problem_.channels;
  }

  const Problem& problem_;
  const PatchPlan& plan_;
  std::vector<int> visits_;
};

template <int V>
void rehearse(const Problem& problem, const PatchPlan& plan) {
  if (problem.channels_last) {
    Rehearsal<V, V>(problem, plan);
  } else {
    Rehearsal<V, 1>(problem, plan);
  }
}

const char* find_fault(const Problem& problem, const AnyPlan& any) {
  const PatchPlan* plan = std::get_if<PatchPlan>(&any);
  if (!plan || problem.planes() * problem.size > kMostElements) return "";
  try {
    if (problem.dtype == DType::Float32) {
      rehearse<4>(problem, *plan);
    } else {
      rehearse<8>(problem, *plan);
    }
  } catch (const char* fault) {
    return fault;
  }
  return "";
}

int main() {
  Limits limits;
  Problem problem{};
  Cut cut;
  int bytes;
  bool backward;
  std::string name;
  while (std::cin >> limits.multiprocessors >> limits.shared_per_multiprocessor >> limits.shared_per_block >>
         limits.shared_reserved >> limits.l2_bytes >> limits.cooperative >> limits.clusters) {
    std::cin >> problem.samples >> problem.channels >> problem.size >> problem.group_planes >> bytes >>
        problem.channels_last >> backward;
    std::cin >> name >> cut.strip_bytes >> cut.threads >> cut.accesses >> cut.resident >> cut.team >> cut.rounds >>
        cut.flat;
    problem.dtype = bytes == 4 ? DType::Float32 : DType::Float16;
    problem.grad_output = problem.grad_weight.data = backward ? &problem : nullptr;
    const auto strategy = std::find(std::begin(kStrategyNames), std::end(kStrategyNames), name) - kStrategyNames;
    const AnyPlan plan = make_plan(problem, limits, static_cast<Strategy>(strategy), cut);
    std::cout << "[" << describe(problem, limits, plan) << ", \"" << find_fault(problem, plan) << "\"]\n";
  }
}
