#include "cuda/norm/planner/choice.h"

#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/norm/planner/costs.h"

namespace activation::norm {
namespace {

struct Choice {
  Strategy strategy;
  Cut cut;
};

void add_for_instance_norm(std::vector<Choice>& choices, const Problem& problem) {
  choices.push_back({Strategy::Block});
  choices.push_back({Strategy::TeamOrRelay});
  if (!problem.channels_last) {
    for (const int accesses : {4, 2}) choices.push_back({Strategy::Registers, {.accesses = accesses}});
    if (problem.size > 1024) return;  // In larger planes, the next one's rough pivot would show.
    for (const int accesses : {8, 4, 2, 1}) choices.push_back({Strategy::Packed, {.accesses = accesses}});
    return;
  }
  const int whole_row = std::min<int64_t>(problem.pixel_bytes(), 4096);
  for (const int strip : {whole_row, 32, 64, 128, 256, 512}) {
    for (const int team : {1, 2, 4, 8}) {
      for (const int accesses : {32, 16, 8}) {
        choices.push_back({Strategy::Scalars, {.strip_bytes = strip, .accesses = accesses, .team = team}});
      }
    }
  }
}

void add_for_groups(std::vector<Choice>& choices, const Problem& problem) {
  // The backward of larger planes is often faster on patches, and the costs cannot tell when.
  if (problem.backward() && problem.size > 128) return;
  // Each plane adds up its whole group, so that work grows with the square of the group's planes.
  if (problem.group_planes > 80) return;
  for (const int threads : {64, 128, 256}) {
    for (const int accesses : {1, 2, 4, 8}) {
      choices.push_back({Strategy::Groups, {.threads = threads, .accesses = accesses}});
    }
  }
}

void add_on_patches(std::vector<Choice>& choices, const Problem& problem, const Limits& limits, int strip, bool flat) {
  const auto add = [&](Strategy strategy, int threads, int accesses, int team, int rounds) {
    choices.push_back({strategy, {strip, threads, accesses, kPatchThreads / threads, team, rounds, flat}});
  };
  for (const int threads : {512, 256, 128, 64}) {
    for (const int accesses : {4, 16}) add(Strategy::Patches, threads, accesses, 1, 1);
    for (const int team : {2, 4, 8}) {
      if (limits.clusters && threads > 64) add(Strategy::Cluster, threads, 4, team, 1);
    }
  }
  // One round, or as many as leave each in shared memory, or in that and more or less of L2.
  const int64_t on_chip = limits.multiprocessors * limits.shared_bytes(1) * 4 / 5;
  const int most_rounds = std::min<int64_t>(ceil_div(problem.input_bytes(), on_chip), 1 << 20);
  for (const int rounds : {1, most_rounds, ceil_div(3 * most_rounds, 4), ceil_div(most_rounds, 2)}) {
    for (const int threads : {512, 480, 384, 256, 224}) add(Strategy::Cooperative, threads, 2, 0, rounds);
    choices.push_back({Strategy::Cooperative, {strip, 256, 2, 1, 0, rounds, flat}});
    if (most_rounds == 1 || flat || !limits.cooperative) break;
  }
}

std::vector<Choice> choices_for(const Problem& problem, const Limits& limits) {
  std::vector<Choice> choices;
  if (problem.group_planes == 1) add_for_instance_norm(choices, problem);
  if (problem.group_planes > 1 || problem.activation == Activation::Silu) add_for_groups(choices, problem);
  // A second launch pays only for large input of large samples, whose rows are no whole sectors.
  const bool large = problem.input_bytes() > limits.l2_bytes / 2 && problem.size >= 1024;
  const bool flat = large && problem.channels_last && problem.pixel_bytes() % 32 != 0 && problem.channels < 1 << 20;
  for (const int strip : {32, 64, 128, 256, 512, 2048}) {
    add_on_patches(choices, problem, limits, strip, false);
    if (flat && strip >= 128) add_on_patches(choices, problem, limits, strip, true);
    if (!problem.channels_last || strip >= problem.pixel_bytes()) break;  // Wider ones would give the same runs.
  }
  return choices;
}

Choice cheapest(const Problem& problem, const Limits& limits) {
  Choice best{};
  double least = INFINITY;
  for (const Choice& choice : choices_for(problem, limits)) {
    const std::optional<AnyPlan> plan = try_plan(problem, limits, choice.strategy, choice.cut);
    const double time = plan ? estimated_microseconds(problem, limits, *plan) : INFINITY;
    if (time < least) best = choice;
    least = std::min(least, time);
  }
  return best;
}

}  // namespace

// Choosing takes longer than a small call does, and a model makes the same few calls over and over. The key has all
// that the choice depends on, or a call's rounding would depend on the calls before it.
AnyPlan choose_plan(const Problem& problem, const Limits& limits) {
  using Key = std::array<int64_t, 15>;
  static std::mutex mutex;
  static std::map<Key, Choice> chosen;
  const Key key = {problem.samples,
                   problem.channels,
                   problem.size,
                   problem.group_planes,
                   problem.channels_last,
                   element_size(problem.dtype),
                   problem.backward(),
                   problem.fixed_statistics,
                   problem.activation == Activation::Silu,
                   needs_plane_totals(problem),
                   limits.multiprocessors,
                   limits.l2_bytes,
                   limits.shared_per_multiprocessor,
                   limits.cooperative,
                   limits.clusters};
  const std::lock_guard lock(mutex);
  if (chosen.size() > 4096) chosen.clear();
  auto found = chosen.find(key);
  if (found == chosen.end()) found = chosen.emplace(key, cheapest(problem, limits)).first;
  return try_plan(problem, limits, found->second.strategy, found->second.cut).value();
}

}  // namespace activation::norm
