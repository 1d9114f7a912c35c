// Instance norm on the CPU, forward and backward (see norm.h).
//
// A group is what lies together in memory: a contiguous plane, or all planes of a channels-last sample. Either is
// read as rows in which every column belongs to one plane; a group of under 16 planes repeats them 16 times in a
// row, so that vectors are full. A thread sums a whole group and maps it while it is still in its cache. If there
// are too few groups for the threads, they share each group's rows.

#include "norm.h"

#include <cmath>
#include <vector>

#include "cpu/parallel.h"

namespace activation::norm {

struct Rows {
  int64_t offset, count, stride, length;
};

// For each column, with padding up to a whole vector: the coefficients of its plane, and the pass's two sums.
struct Columns {
  float *mean, *scale, *bias, *grad_mean, *projection;
  double *sum, *dot;
};

}  // namespace activation::norm

#define SIMD_CODE "cpu/norm/rows.h"
#include "cpu/simd.h"

namespace activation::cpu {
namespace {

using namespace norm;

constexpr int64_t kWidestVector = 16, kPivotRows = 16, kGrainElements = 16384;

float read(const Parameter& parameter, int64_t plane, int64_t channel, float absent) {
  if (!parameter.data) return absent;
  return dispatch(parameter.dtype, [&](auto zero) {
    return baseline::load(static_cast<const decltype(zero)*>(parameter.data) + (parameter.per_plane ? plane : channel), 1)[0];
  });
}

void write(const Parameter& parameter, int64_t index, double value) {
  if (!parameter.data) return;
  dispatch(parameter.dtype, [&](auto zero) {
    baseline::store(static_cast<decltype(zero)*>(parameter.data) + index, baseline::broadcast(value), 1);
  });
}

// The work on one group at a time: open, add, finish and map, in that order.
class Group {
 public:
  explicit Group(const Problem& problem)
      : problem_(problem),
        width_(problem.channels_last ? problem.channels : 1),
        length_(width_ < kWidestVector ? width_ * kWidestVector : width_),
        padded_(ceil_div(length_, kWidestVector) * kWidestVector),
        rows_(width_ * problem.size / length_),
        rest_(width_ * problem.size % length_),
        coefficients_(5 * padded_),
        sums_(2 * padded_) {
    dispatch(problem.dtype, [&]<typename T>(T) {
      add_ = problem.backward() ? SIMD_BEST(add_rows<T, true>) : SIMD_BEST(add_rows<T, false>);
      map_ = problem.backward() ? SIMD_BEST(map_rows<T, true>) : SIMD_BEST(map_rows<T, false>);
    });
  }

  void open(int64_t group) {
    offset_ = group * width_ * problem_.size;
    first_plane_ = group * width_;
    first_channel_ = first_plane_ % problem_.channels;
    if (problem_.backward() || problem_.fixed_statistics) {
      const int64_t first = first_statistic();
      for (int64_t i = 0; i < width_; ++i) set_affine(i, problem_.mean[first + i], problem_.variance[first + i]);
    } else {
      choose_pivots();
    }
    clear_sums();
  }

  void add(int64_t part, int64_t parts) {
    if (problem_.backward() || !problem_.fixed_statistics) run(add_, part, parts);
  }

  void absorb(const Group& other) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  }

  void finish() {
    const Columns all = columns();
    const double share = 1.0 / problem_.size;
    for (int64_t i = 0; i < width_; ++i) {
      const int64_t plane = first_plane_ + i;
      const double sum = total(all.sum, i), dot = total(all.dot, i);
      if (problem_.backward()) {
        const double inverse = inverse_deviation(problem_.variance[first_statistic() + i]);
        write(problem_.grad_weight, plane, dot * inverse);
        write(problem_.grad_bias, plane, sum);
        if (problem_.fixed_statistics) continue;
        set(all.grad_mean, i, sum * share);
        set(all.projection, i, dot * inverse * inverse * share);
      } else if (!problem_.fixed_statistics) {
        const float mean = all.mean[i] + sum * share, variance = std::max((dot - sum * sum * share) * share, 0.0);
        set_affine(i, mean, variance);
        if (!problem_.mean) continue;
        problem_.mean[plane] = mean;
        problem_.variance[plane] = variance;
      }
    }
  }

  void map(int64_t part, int64_t parts) { run(map_, part, parts); }

 private:
  using Loop = void (*)(const Problem&, const Rows&, const Columns&);

  Columns columns() {
    float* const first = coefficients_.data();
    return {first, first + padded_, first + 2 * padded_, first + 3 * padded_, first + 4 * padded_, sums_.data(), sums_.data() + padded_};
  }

  int64_t first_statistic() const { return problem_.fixed_statistics ? first_channel_ : first_plane_; }
  void clear_sums() { std::fill(sums_.begin(), sums_.end(), 0.0); }

  void set(float* field, int64_t plane, float value) const {
    if (width_ == 1) return void(std::fill_n(field, kWidestVector, value));  // The same, in one store.
    for (int64_t column = plane; column < length_; column += width_) field[column] = value;
  }

  double total(const double* field, int64_t plane) const {
    if (length_ == width_) return field[plane];
    double parts[4] = {};
    for (int64_t repeat = 0; repeat < kWidestVector; ++repeat) parts[repeat % 4] += field[plane + repeat * width_];
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }

  // With eps = 0, torch maps a constant plane to its bias.
  double inverse_deviation(double variance) const {
    return variance + problem_.eps == 0.0 ? 0.0 : 1.0 / std::sqrt(variance + problem_.eps);
  }

  void set_affine(int64_t i, float mean, float variance) {
    const Columns all = columns();
    set(all.mean, i, mean);
    set(all.scale, i, read(problem_.weight, first_plane_ + i, first_channel_ + i, 1.0f) * inverse_deviation(variance));
    set(all.bias, i, read(problem_.bias, first_plane_ + i, first_channel_ + i, 0.0f));
  }

  // The forward sums are taken about a guess at the mean, so that they do not cancel: that of a few spread rows.
  void choose_pivots() {
    const Columns all = columns();
    const int64_t count = std::min(rows_, kPivotRows);
    const int64_t step = rows_ < 2 * kPivotRows ? 1 : (rows_ / kPivotRows - 1) | 1;  // Odd, to miss an image's period.
    const Rows sample = rows_ ? Rows{offset_ + step / 2 * length_, count, step * length_, length_} : Rows{offset_, 1, 0, rest_};
    std::fill_n(all.mean, padded_, 0.0f);
    clear_sums();
    add_(problem_, sample, all);
    const double share = static_cast<double>(width_) / (sample.count * sample.length);
    for (int64_t i = 0; i < width_; ++i) set(all.mean, i, total(all.sum, i) * share);
  }

  void run(Loop loop, int64_t part, int64_t parts) {
    const int64_t first = parts == 1 ? 0 : rows_ * part / parts, last = parts == 1 ? rows_ : rows_ * (part + 1) / parts;
    loop(problem_, {offset_ + first * length_, last - first, length_, length_}, columns());
    if (rest_ && part == parts - 1) loop(problem_, {offset_ + rows_ * length_, 1, 0, rest_}, columns());
  }

  const Problem& problem_;
  int64_t width_;            // The planes in a group.
  int64_t length_, padded_;  // Of a row.
  int64_t rows_, rest_;      // The whole rows, and the elements after them.
  std::vector<float> coefficients_;
  std::vector<double> sums_;
  Loop add_, map_;
  int64_t offset_ = 0, first_plane_ = 0, first_channel_ = 0;
};

void run_alone(const Problem& problem, int64_t groups, int64_t group_elements) {
  parallel_for(groups, ceil_div(kGrainElements, group_elements), [&](int64_t begin, int64_t end) {
    Group group(problem);
    for (int64_t index = begin; index < end; ++index) {
      group.open(index);
      group.add(0, 1);
      group.finish();
      group.map(0, 1);
    }
  });
}

void run_shared(const Problem& problem, int64_t index, int64_t parts) {
  Group whole(problem);
  whole.open(index);
  std::vector<Group> shares(parts, whole);
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) shares[part].add(part, parts);
  });
  for (const Group& share : shares) whole.absorb(share);
  whole.finish();
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) whole.map(part, parts);
  });
}

}  // namespace
}  // namespace activation::cpu

namespace activation::norm {

void run_on_cpu(const Problem& problem) {
  const int64_t groups = problem.channels_last ? problem.samples : problem.planes();
  const int64_t elements = problem.planes() / groups * problem.size;
  const int64_t threads = cpu::thread_count(), parts = std::min(threads, elements / (2 * cpu::kGrainElements));
  // Whole groups go round the threads evenly, and large ones that are left over are shared.
  const int64_t shared = parts > groups % threads ? groups % threads : 0;
  cpu::run_alone(problem, groups - shared, elements);
  for (int64_t index = groups - shared; index < groups; ++index) cpu::run_shared(problem, index, parts);
}

void run_on_cpu(const SampleSums& job) {
  cpu::parallel_for(job.channels, ceil_div(cpu::kGrainElements, job.samples), [&](int64_t begin, int64_t end) {
    for (const int part : {0, 1}) {
      if (!job.sources[part]) continue;
      std::vector<double> sums(end - begin);
      for (int64_t sample = 0; sample < job.samples; ++sample) {
        for (int64_t channel = begin; channel < end; ++channel) sums[channel - begin] += job.sources[part][sample * job.channels + channel];
      }
      for (int64_t channel = begin; channel < end; ++channel) cpu::write(job.targets[part], channel, sums[channel - begin]);
    }
  });
}

}  // namespace activation::norm
