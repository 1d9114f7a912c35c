// Works out a plan on patches from its cut.

#include "cuda/norm/planner/patch_plan.h"

#include <numeric>

namespace activation::norm {
namespace {

int64_t round_up(int64_t number, int64_t unit) { return ceil_div(number, unit) * unit; }
int64_t round_down(int64_t number, int64_t unit) { return number / unit * unit; }

bool has_gradients(const Problem& problem) {
  return problem.grad_weight.data || problem.grad_bias.data || problem.grad_addend.data;
}

class PatchPlanner {
 public:
  PatchPlanner(const Problem& problem, const Limits& limits, Meeting meeting, const Cut& cut)
      : problem_(problem), limits_(limits), cut_(cut), vector_(16 / element_size(problem.dtype)) {
    plan_.meeting = meeting;
    plan_.run_alignment = vector_;
    if (!problem.channels_last) {
      lay_over_planes();
    } else if (takes_whole_samples()) {
      lay_over_samples();
    } else {
      lay_over_strips();
    }
    // Each plane needs a thread, and so does the one group of a slice.
    const int for_planes = plan_.patch_planes + (plan_.slices > 1);
    plan_.grid.threads = round_up(std::max(plan_.rows * lanes_, for_planes), kWarp);
    plan_.flat = cut.flat && plan_.strips;
    plan_.flat_planes = plan_.flat ? problem.planes() : 0;
    plan_.lanes = lanes_;
    plan_.members = members_;
    plan_.team = plan_.slices * members_;
    plan_.channels = problem.channels;
    plan_.group_planes = problem.group_planes;
    choose_grid();
    plan_sums();
    divide_shared_memory();
    advise_cache();
  }

  const PatchPlan& plan() const { return plan_; }

 private:
  // The fewest vectors that hold a whole number of pixels.
  int64_t pixel_vectors() const { return problem_.channels / std::gcd(problem_.channels, vector_); }

  bool takes_whole_samples() const {
    const int64_t wanted = std::max<int64_t>(cut_.strip_bytes * vector_ / 16 * 3 / 2, problem_.group_planes);
    return problem_.channels <= std::min<int64_t>(wanted, cut_.threads);
  }

  // The blocks for each of so many bundles.
  int team_for(int64_t bundles) const {
    if (plan_.meeting == Meeting::None) return 1;
    if (cut_.team) return cut_.team;
    return std::max<int64_t>(limits_.multiprocessors * cut_.resident / ceil_div<int64_t>(bundles, cut_.rounds), 1);
  }

  // The most vectors that a run of so many elements touches, when the runs before it may leave it misaligned.
  int64_t run_vectors(int64_t elements) const {
    const int64_t alignment = plan_.run_alignment;
    return ceil_div(elements + alignment - std::gcd(elements, alignment), vector_);
  }

  // L2 is slow to take a part of a sector. With an even number of lanes, each warp can write whole ones.
  void walk_runs(int64_t elements) {
    if (lanes_ % 2 == 0 && elements >= 64 * vector_) plan_.run_alignment = 2 * vector_;
    plan_.ragged |= elements % plan_.run_alignment != 0;
    plan_.stride = members_ * lanes_ * vector_;
    plan_.accesses = ceil_div<int64_t>(run_vectors(elements), members_ * lanes_);
  }

  // Threads side by side along so many items, as a multiple of `unit`.
  int threads_along(int64_t items, int64_t unit, int64_t most) const {
    const int64_t wanted = ceil_div<int64_t>(items, members_ * cut_.accesses);
    return std::min(round_up(wanted, unit), round_down(most, unit));
  }

  void count_bundles(int64_t span) {
    plan_.span = span;
    plan_.span_bundles = ceil_div<int64_t>(span, plan_.bundle_planes);
    plan_.bundles = problem_.planes() / span * plan_.span_bundles.value;
  }

  void lay_over_planes() {
    const int planes = problem_.group_planes, team = team_for(problem_.planes() / planes);
    const int64_t vectors = run_vectors(problem_.size);
    // Slices widen the rows, until each covers two cache lines.
    int slices = 1;
    while (slices < team && (team % slices != 0 || ceil_div(planes, slices) * 16 > cut_.threads)) ++slices;
    plan_.rows = std::min(ceil_div(planes, slices), cut_.threads - 1);
    plan_.slices = ceil_div(planes, plan_.rows);
    members_ = std::max(team / plan_.slices, 1);
    const int most_lanes = cut_.threads / plan_.rows;
    lanes_ = threads_along(vectors, most_lanes >= 16 && vectors >= 32 ? 8 : std::min(most_lanes, 2), most_lanes);
    plan_.bundle_planes = planes;
    if (plan_.slices * members_ == 1) {
      plan_.rows = std::min(round_down(cut_.threads / lanes_, planes), problem_.planes());
      plan_.bundle_planes = plan_.rows;
    }
    plan_.patch_planes = plan_.rows;
    walk_runs(problem_.size);
    plan_.entries = lanes_;
    plan_.entry_step = 1;
    entry_count_ = plan_.rows * lanes_;
    count_bundles(problem_.planes());
  }

  void lay_over_samples() {
    const int64_t channels = problem_.channels, vectors = run_vectors(problem_.size * channels);
    const int64_t even_unit = std::lcm(pixel_vectors(), 2);
    const bool even = even_unit <= cut_.threads && 4 * even_unit <= vectors;
    plan_.slices = 1;
    members_ = team_for(problem_.samples);
    lanes_ = threads_along(vectors, even ? even_unit : pixel_vectors(), cut_.threads);
    plan_.rows = members_ > 1 ? 1 : std::min(cut_.threads / std::max<int64_t>(lanes_, channels), problem_.samples);
    plan_.bundle_planes = plan_.patch_planes = plan_.rows * channels;
    plan_.ragged = channels % vector_ != 0;
    walk_runs(problem_.size * channels);
    plan_.entries = lanes_ * vector_ / channels;
    // Ragged entries lie as their elements do. An odd step spreads the others over the banks.
    plan_.entry_step = plan_.ragged ? channels : plan_.patch_planes | 1;
    entry_count_ = plan_.ragged ? plan_.rows * lanes_ * vector_ : plan_.entries * plan_.entry_step;
    count_bundles(problem_.planes());
  }

  void lay_over_strips() {
    const int64_t channels = problem_.channels, planes = problem_.group_planes;
    // Pixels so many apart are aligned alike, so a thread that steps by a multiple stays with its channels.
    const int64_t period = vector_ / std::gcd(channels, vector_);
    const int64_t widest = std::min<int64_t>((cut_.threads / period - 1) * vector_, cut_.threads);
    const int64_t wanted = std::clamp(cut_.strip_bytes * vector_ / 16, vector_, widest);
    if (planes > widest) {
      plan_.patch_planes = round_up(ceil_div(planes, ceil_div(planes, widest - vector_)), vector_);
      plan_.bundle_planes = planes;
    } else {
      // Where it costs little, strips are whole sectors or else whole vectors.
      int64_t unit = planes;
      for (const int64_t whole : {vector_, 2 * vector_}) {
        if (channels % whole == 0 && std::lcm(planes, whole) <= std::min(2 * wanted, widest))
          unit = std::lcm(planes, whole);
      }
      const int64_t strips = ceil_div(channels, std::max(round_down(wanted, unit), unit));
      plan_.bundle_planes = plan_.patch_planes = round_up(ceil_div(channels, strips), unit);
    }
    count_bundles(channels);
    plan_.strips = true;
    plan_.slices = ceil_div(plan_.bundle_planes, plan_.patch_planes);
    members_ = std::max(team_for(plan_.bundles) / plan_.slices, 1);
    const int64_t alignment = std::gcd(std::gcd(channels, vector_), int64_t{plan_.bundle_planes});
    lanes_ = ceil_div(plan_.patch_planes + vector_ - alignment, vector_);
    plan_.rows = threads_along(problem_.size, period, cut_.threads / lanes_);
    plan_.entries = plan_.rows;
    plan_.ragged = alignment != vector_;
    plan_.margin = plan_.ragged ? vector_ - 1 : 0;
    plan_.entry_step = (plan_.margin + lanes_ * vector_) | 1;
    entry_count_ = plan_.rows * plan_.entry_step;
    plan_.stride = members_ * plan_.rows * channels;
    plan_.accesses = ceil_div<int64_t>(problem_.size, members_ * plan_.rows);
  }

  void choose_grid() {
    const int team = plan_.team.value;
    const int resident = std::min(cut_.resident, kPatchThreads / plan_.grid.threads);
    const int64_t fitting = limits_.multiprocessors * resident / team;
    Meeting& meeting = plan_.meeting;
    if (team == 1 || (problem_.fixed_statistics && !problem_.backward())) {
      meeting = Meeting::None;
    } else if (meeting == Meeting::Cluster && limits_.clusters && team <= kLargestCluster) {
      plan_.grid.cluster = team;
    } else if (meeting == Meeting::Cooperative && limits_.cooperative && fitting > 0) {
      plan_.grid.cooperative = true;
    } else {
      meeting = Meeting::Launches;
    }
    int64_t teams = plan_.bundles;
    // The fewest teams that finish in as few rounds as all that fit.
    if (plan_.grid.cooperative) teams = ceil_div(teams, ceil_div(teams, fitting));
    plan_.teams = teams;
    if (plan_.grid.cooperative && (plan_.grid.threads + kWarp) * resident <= kPatchThreads) plan_.first_mover = kWarp;
    plan_.grid.threads += plan_.first_mover;
    plan_.grid.blocks = teams * team;
  }

  // Lanes share a column of a table while there are threads to spare, and each has more than four rows to add.
  int reader_bits(int rows, int columns) const {
    int bits = 0;
    while (1 << bits < kWarp && columns << (bits + 1) <= plan_.grid.threads && 4 << bits < rows) ++bits;
    return bits;
  }

  void plan_sums() {
    const bool statistics = !problem_.backward() && problem_.mean && !problem_.fixed_statistics;
    plan_.has_results = has_gradients(problem_) || statistics || plan_.flat;
    plan_.planes_follow = needs_plane_totals(problem_);
    plan_.patch_groups = ceil_div(plan_.patch_planes, problem_.group_planes);
    plan_.entry_bits = reader_bits(plan_.entries, plan_.patch_planes);
    plan_.plane_bits = reader_bits(std::min(problem_.group_planes, plan_.patch_planes), plan_.patch_groups);
    plan_.block_bits = reader_bits(plan_.team.value, totals());
  }

  // What a block needs from its team.
  int totals() const { return plan_.patch_groups + (plan_.planes_follow ? ceil_div(plan_.patch_planes, members_) : 0); }

  void divide_shared_memory() {
    const int entry_bytes = (spread(entry_count_ - 1) + 1) * kSumBytes;
    const int plane_bytes = problem_.group_planes > 1 ? plan_.patch_planes * kSumBytes : 0;
    const int total_bytes = totals() * plan_.senders() * kSumBytes;
    const int coefficient_bytes = (spread(plan_.patch_planes - 1) + 1) * kPlaneBytes;
    const int fixed_bytes = entry_bytes + plane_bytes + total_bytes + coefficient_bytes + sizeof(uint64_t);
    const int vector_bytes = round_up(plan_.rows * lanes_, kWarp) * 16;  // Of one vector for each mover.
    int64_t room = (limits_.shared_bytes(cut_.resident) - fixed_bytes) / vector_bytes;
    if (plan_.flat) room = std::min<int64_t>(room, kTilesAhead * kTileVectors);
    const int64_t vectors = int64_t{plan_.accesses} * problem_.inputs();
    plan_.tiles = ceil_div<int64_t>(vectors, kTileVectors);
    plan_.ring_vectors = vectors <= room ? vectors : round_down(std::max<int64_t>(room, 0), kTileVectors);
    plan_.depth = ceil_div(plan_.ring_vectors, kTileVectors);
    plan_.last_slot = (plan_.tiles - 1) % std::max(plan_.depth, 1);

    plan_.entries_at = plan_.ring_vectors * vector_bytes;
    plan_.planes_at = plan_.entries_at + entry_bytes;
    plan_.totals_at = plan_.planes_at + plane_bytes;
    plan_.coefficients_at = plan_.totals_at + total_bytes;
    plan_.barrier_at = plan_.coefficients_at + coefficient_bytes;
    plan_.grid.shared_bytes = plan_.entries_at + fixed_bytes;
  }

  // Dropping lines early makes room for what is read again, what is fetched for the next round, or an output that
  // nearly fits. In a plain stream it only hurts, and so it does when a sector is written in parts.
  void advise_cache() {
    if (plan_.flat) return;
    const bool holds_input = plan_.tiles > plan_.depth || plan_.teams < plan_.bundles;
    plan_.evict_first = holds_input || problem_.input_bytes() <= limits_.l2_bytes * 3 / 2;
    plan_.evict_output = holds_input && problem_.output_bytes() > limits_.l2_bytes / 2 && writes_whole_sectors();
  }

  bool writes_whole_sectors() const {
    if (!plan_.strips) return plan_.run_alignment == 2 * vector_;
    return std::gcd(problem_.channels, std::gcd(plan_.bundle_planes, plan_.patch_planes)) % (2 * vector_) == 0;
  }

  const Problem& problem_;
  const Limits& limits_;
  const Cut& cut_;
  int64_t vector_;
  int lanes_, members_, entry_count_;
  PatchPlan plan_{};
};

}  // namespace

bool needs_plane_totals(const Problem& problem) {
  const bool drifts = !problem.backward() && problem.drift && problem.addend.data;
  return problem.group_planes > 1 && (has_gradients(problem) || drifts);
}

PatchPlan plan_patches(const Problem& problem, const Limits& limits, Meeting meeting, Cut cut) {
  if (cut.threads == 0) cut = {128, 256, 4, 2, meeting == Meeting::Cluster ? 3 : 0, 1};
  while (true) {
    const PatchPlan plan = PatchPlanner(problem, limits, meeting, cut).plan();
    if (plan.depth >= std::min(plan.tiles, kTilesAhead)) return plan;
    if (cut.threads >= 128) {
      cut.threads = round_down(cut.threads * 3 / 4, kWarp);
    } else {
      cut.resident = ceil_div(cut.resident, 2);
    }
  }
}

}  // namespace activation::norm
