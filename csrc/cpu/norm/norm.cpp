// Instance norm on the CPU, forward and backward (see norm.h).
//
// A group is planes that lie together in memory: a run of contiguous ones, or all those of a channels-last sample.
// A thread sums a whole group, and maps it while it is still in its cache. If there are too few groups for the
// threads, they share each group.

#include "norm.h"

#include <cmath>
#include <vector>

#include "cpu/parallel.h"

namespace activation::norm {

struct Rows {
  int64_t offset, count, stride, length;
};

// The coefficients and the two sums of a group's planes, with padding up to a whole vector.
struct Planes {
  float *mean, *scale, *bias, *grad_mean, *projection;
  double *sum, *dot;
};

}  // namespace activation::norm

#define SIMD_CODE "cpu/norm/rows.h"
#include "cpu/simd.h"

namespace activation::cpu {
namespace {

using norm::Parameter, norm::Planes, norm::Problem, norm::Rows;

constexpr int64_t kWidestVector = 16, kGrainElements = 16384;

int64_t planes_in_group(const Problem& problem) {
  return problem.channels_last ? problem.channels : std::clamp<int64_t>(4096 / problem.size, 1, 256);
}

void write(const Parameter& parameter, int64_t index, double value) {
  if (!parameter.data) return;
  dispatch(parameter.dtype, [&]<typename T>(T) {
    baseline::store(static_cast<T*>(parameter.data) + index, baseline::broadcast(value), 1);
  });
}

// The work on one group at a time: open, add, finish and map, in that order.
class Group {
 public:
  explicit Group(const Problem& problem)
      : problem_(problem),
        width_(planes_in_group(problem)),
        repeats_(problem.channels_last ? std::max<int64_t>(kWidestVector / width_, 1) : 1),
        padded_(ceil_div(width_ * repeats_, kWidestVector) * kWidestVector),
        floats_(6 * padded_),
        sums_(2 * padded_) {
    dispatch(problem.dtype,
             [&]<typename T>(T) { problem.backward() ? choose_loops<T, true>() : choose_loops<T, false>(); });
  }

  void open(int64_t group) {
    const Planes all = planes();
    first_plane_ = group * width_;
    count_ = std::min(width_, problem_.planes() - first_plane_);
    read(problem_.weight, all.scale, 1.0f);
    read(problem_.bias, all.bias, 0.0f);
    if (problem_.backward() || problem_.fixed_statistics) {
      read({problem_.mean, DType::Float32, !problem_.fixed_statistics}, all.mean, 0.0f);
      read({problem_.variance, DType::Float32, !problem_.fixed_statistics}, variances(), 0.0f);
      scale_weights();
    } else {
      choose_pivots();
    }
    repeat_coefficients();
    std::fill(sums_.begin(), sums_.end(), 0.0);
  }

  void add(int64_t part, int64_t parts) {
    if (problem_.backward() || !problem_.fixed_statistics) run(add_, part, parts);
  }

  void absorb(const Group& other) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  }

  void finish() {
    fold_sums();
    if (problem_.backward()) {
      finish_backward();
    } else if (!problem_.fixed_statistics) {
      finish_forward();
    }
    repeat_coefficients();
  }

  void map(int64_t part, int64_t parts) { run(map_, part, parts); }

 private:
  using Loop = void (*)(const Problem&, Rows, Planes);

  template <typename T, bool kBackward>
  void choose_loops() {
    const bool across = problem_.channels_last;
    add_ = across ? SIMD_BEST(add_across<T, kBackward>) : SIMD_BEST(add_along<T, kBackward>);
    map_ = across ? SIMD_BEST(map_rows<T, kBackward, true>) : SIMD_BEST(map_rows<T, kBackward, false>);
  }

  float* field(int index) { return floats_.data() + index * padded_; }
  float* variances() { return field(5); }
  Planes planes() { return {field(0), field(1), field(2), field(3), field(4), sums_.data(), sums_.data() + padded_}; }

  // A row holds few channels several times over, so that its vectors are full.
  void repeat_coefficients() {
    for (int index = 0; index < 5; ++index) {
      for (int64_t column = width_; column < width_ * repeats_; ++column)
        field(index)[column] = field(index)[column - width_];
    }
  }

  void fold_sums() {
    const Planes all = planes();
    for (int64_t column = width_ * repeats_ - 1; column >= width_; --column) {
      all.sum[column - width_] += all.sum[column];
      all.dot[column - width_] += all.dot[column];
    }
  }

  void read(const Parameter& parameter, float* values, float absent) const {
    if (!parameter.data) return void(std::fill_n(values, count_, absent));
    const int64_t period = parameter.per_plane ? problem_.planes() : problem_.channels;
    dispatch(parameter.dtype, [&]<typename T>(T) {
      for (int64_t i = 0, index = first_plane_ % period; i < count_; ++i, index = index + 1 == period ? 0 : index + 1) {
        values[i] = baseline::load(static_cast<const T*>(parameter.data) + index, 1)[0];
      }
    });
  }

  // With eps = 0, torch maps a constant plane to its bias.
  double inverse_deviation(int64_t plane) {
    const double padded = double{variances()[plane]} + problem_.eps;
    return padded == 0.0 ? 0.0 : 1.0 / std::sqrt(padded);
  }

  void scale_weights() {
    for (int64_t i = 0; i < count_; ++i) planes().scale[i] *= inverse_deviation(i);
  }

  // The forward sums are taken about a guess at the mean, so that they do not cancel: that of a spread sample.
  void choose_pivots() {
    const Planes all = planes();
    std::fill_n(all.mean, padded_, 0.0f);
    std::fill(sums_.begin(), sums_.end(), 0.0);
    const int64_t size = problem_.size, offset = first_plane_ * size;
    const int64_t length = std::min(problem_.channels_last ? repeats_ : 64, size);  // The positions in a piece.
    const int64_t pieces =
        problem_.channels_last ? std::min<int64_t>(size / length, 16) : std::clamp<int64_t>(size / 256, 1, 16);
    const int64_t step = ((size / length / pieces - 1) | 1) * length;  // An odd multiple, to miss an image's period.
    const int64_t first = (size - (pieces - 1) * step - length) / 2;
    if (problem_.channels_last) {
      add_(problem_, {offset + first * width_, pieces, step * width_, length * width_}, all);
    } else {
      for (int64_t piece = 0; piece < pieces; ++piece)
        add_(problem_, {offset + first + piece * step, count_, size, length}, all);
    }
    fold_sums();
    const double share = 1.0 / (pieces * length);
    for (int64_t i = 0; i < count_; ++i) all.mean[i] = all.sum[i] * share;
  }

  void finish_forward() {
    const Planes all = planes();
    const double share = 1.0 / problem_.size;
    for (int64_t i = 0; i < count_; ++i) {
      const double offset = all.sum[i] * share;
      all.mean[i] += offset;
      variances()[i] = std::max(all.dot[i] * share - offset * offset, 0.0);
    }
    scale_weights();
    if (!problem_.mean) return;
    std::copy_n(all.mean, count_, problem_.mean + first_plane_);
    std::copy_n(variances(), count_, problem_.variance + first_plane_);
  }

  void finish_backward() {
    const Planes all = planes();
    const double share = 1.0 / problem_.size;
    for (int64_t i = 0; i < count_; ++i) {
      const double inverse = inverse_deviation(i);
      write(problem_.grad_weight, first_plane_ + i, all.dot[i] * inverse);
      write(problem_.grad_bias, first_plane_ + i, all.sum[i]);
      if (problem_.fixed_statistics) continue;
      all.grad_mean[i] = all.sum[i] * share;
      all.projection[i] = all.dot[i] * inverse * inverse * share;
    }
  }

  // Only a group of one contiguous plane, or a channels-last one, is ever in several parts.
  void run(Loop loop, int64_t part, int64_t parts) {
    const int64_t units = problem_.size / repeats_, first = units * part / parts, last = units * (part + 1) / parts;
    const int64_t offset = first_plane_ * problem_.size, row = width_ * repeats_;
    if (!problem_.channels_last) return loop(problem_, {offset + first, count_, problem_.size, last - first}, planes());
    loop(problem_, {offset + first * row, last - first, row, row}, planes());
    const int64_t rest = problem_.size % repeats_ * width_;
    if (rest && part == parts - 1) loop(problem_, {offset + units * row, 1, rest, rest}, planes());
  }

  const Problem& problem_;
  int64_t width_, repeats_, padded_;
  std::vector<float> floats_;
  std::vector<double> sums_;
  Loop add_, map_;
  int64_t first_plane_ = 0, count_ = 0;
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
  const int64_t width = cpu::planes_in_group(problem);
  const int64_t groups = ceil_div(problem.planes(), width), elements = width * problem.size;
  const int64_t threads = cpu::thread_count(), parts = std::min(threads, elements / cpu::kGrainElements);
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
        for (int64_t channel = begin; channel < end; ++channel)
          sums[channel - begin] += job.sources[part][sample * job.channels + channel];
      }
      for (int64_t channel = begin; channel < end; ++channel)
        cpu::write(job.targets[part], channel, sums[channel - begin]);
    }
  });
}

}  // namespace activation::norm
