// The norms on the CPU, forward and backward (see norm.h).
//
// A bundle is whole groups that lie together in memory: a run of contiguous ones, or all those of a channels-last
// sample. A thread sums a whole bundle, and maps it while it is still in its cache. If there are too few bundles for
// the threads, they share each bundle.

#include "norm.h"

#include <cmath>
#include <vector>

#include "cpu/parallel.h"

namespace activation::norm {

struct Rows {
  int64_t offset, count, stride, length;
};

// The coefficients and the two sums of a bundle's planes, with padding up to a whole vector.
struct Planes {
  float *mean, *scale, *bias;
  float *grad_mean, *projection, *shift;  // dx = (g - grad_mean) * scale - d * projection + shift.
  double *sum, *dot;
};

}  // namespace activation::norm

#define SIMD_CODE "cpu/norm/rows.h"
#include "cpu/simd.h"

namespace activation::cpu {
namespace {

using norm::Parameter, norm::Planes, norm::Problem, norm::Rows;

constexpr int64_t kWidestVector = 16, kGrainElements = 16384;
constexpr int kCoefficients = 6;  // The arrays of floats in Planes.

int64_t planes_in_bundle(const Problem& problem) {
  if (problem.channels_last) return problem.channels;
  const int64_t wanted = std::min<int64_t>(4096 / problem.size, 256);
  return std::max<int64_t>(wanted / problem.group_planes, 1) * problem.group_planes;
}

void write(const Parameter& parameter, int64_t index, double value) {
  if (!parameter.data) return;
  dispatch(parameter.dtype, [&]<typename T>(T) {
    baseline::store(static_cast<T*>(parameter.data) + index, baseline::broadcast(value), 1);
  });
}

// The work on one bundle at a time: open, add, finish and map, in that order.
class Bundle {
 public:
  explicit Bundle(const Problem& problem)
      : problem_(problem),
        width_(planes_in_bundle(problem)),
        repeats_(problem.channels_last ? std::max<int64_t>(kWidestVector / width_, 1) : 1),
        padded_(ceil_div(width_ * repeats_, kWidestVector) * kWidestVector),
        floats_((kCoefficients + 2) * padded_),
        sums_(2 * padded_) {
    dispatch(problem.dtype,
             [&]<typename T>(T) { problem.backward() ? choose_loops<T, true>() : choose_loops<T, false>(); });
  }

  void open(int64_t bundle) {
    const Planes all = planes();
    first_plane_ = bundle * width_;
    count_ = std::min(width_, problem_.planes() - first_plane_);
    read(problem_.weight, all.scale, 1.0f);
    read(problem_.bias, all.bias, 0.0f);
    if (problem_.backward() || problem_.fixed_statistics) {
      read({problem_.mean, DType::Float32, !problem_.fixed_statistics}, all.mean, 0.0f);
      read({problem_.variance, DType::Float32, !problem_.fixed_statistics}, variances(), 0.0f);
      scale_weights();
    } else {
      if (problem_.addend.data) read(problem_.addend, addends(), 0.0f);
      choose_pivots();
    }
    repeat_coefficients();
    std::fill(sums_.begin(), sums_.end(), 0.0);
  }

  void add(int64_t part, int64_t parts) {
    if (problem_.backward() || !problem_.fixed_statistics) run(add_, part, parts);
  }

  void absorb(const Bundle& other) {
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
  float* variances() { return field(kCoefficients); }
  float* addends() { return field(kCoefficients + 1); }

  Planes planes() {
    return {field(0), field(1), field(2), field(3), field(4), field(5), sums_.data(), sums_.data() + padded_};
  }

  // A row holds few channels several times over, so that its vectors are full.
  void repeat_coefficients() {
    for (int index = 0; index < kCoefficients; ++index) {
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
    if (problem_.group_planes == 1) {
      take_plane_statistics();
    } else {
      for (int64_t first = 0; first < count_; first += problem_.group_planes) take_group_statistics(first);
    }
    if (problem_.mean) {
      std::copy_n(planes().mean, count_, problem_.mean + first_plane_);
      std::copy_n(variances(), count_, problem_.variance + first_plane_);
      std::copy_n(planes().scale, count_, problem_.used_weight() + first_plane_);
      std::copy_n(planes().bias, count_, problem_.used_bias() + first_plane_);
    }
    scale_weights();
  }

  void take_plane_statistics() {
    const Planes all = planes();
    const double share = 1.0 / problem_.size;
    for (int64_t i = 0; i < count_; ++i) {
      const double offset = all.sum[i] * share + addends()[i] * 0.0;  // The addend cancels if it is finite.
      all.mean[i] += offset;
      variances()[i] = std::max(all.dot[i] * share - offset * offset, 0.0);
    }
    if (problem_.drift) std::fill_n(problem_.drift + first_plane_, count_, 0.0f);
  }

  // A group's variance is the mean of its planes' variances, plus the variance of their means.
  void take_group_statistics(int64_t first) {
    const Planes all = planes();
    const int64_t end = first + problem_.group_planes;
    const double share = 1.0 / problem_.size, plane_share = 1.0 / problem_.group_planes;
    const auto mean_of = [&](int64_t i) { return all.mean[i] + all.sum[i] * share + addends()[i]; };
    double mean = 0.0, variance = 0.0;
    for (int64_t i = first; i < end; ++i) mean += mean_of(i) * plane_share;
    for (int64_t i = first; i < end; ++i) {
      const double offset = all.sum[i] * share, drift = mean_of(i) - mean;
      variance += (std::max(all.dot[i] * share - offset * offset, 0.0) + drift * drift) * plane_share;
      if (problem_.drift) problem_.drift[first_plane_ + i] = problem_.addend.data ? drift : 0.0;
    }
    for (int64_t i = first; i < end; ++i) {
      all.mean[i] = mean - addends()[i];
      variances()[i] = variance;
    }
  }

  void finish_backward() {
    const Planes all = planes();
    const double share = 1.0 / problem_.size;
    const bool grouped = problem_.group_planes > 1;
    for (int64_t i = 0; i < count_; ++i) {
      const double inverse = inverse_deviation(i);
      write(problem_.grad_weight, first_plane_ + i, all.dot[i] * inverse);
      write(problem_.grad_bias, first_plane_ + i, all.sum[i]);
      if (grouped || problem_.fixed_statistics) continue;
      all.grad_mean[i] = all.sum[i] * share;  // Unlike a shift, this cancels a constant g exactly.
      all.projection[i] = all.dot[i] * inverse * inverse * share * all.scale[i];
      write(problem_.grad_addend, first_plane_ + i, all.projection[i] - all.projection[i]);  // 0, or a NaN as in dx.
    }
    for (int64_t first = 0; grouped && first < count_; first += problem_.group_planes) follow_statistics(first);
  }

  // The part of dx that comes through a group's mean and variance.
  void follow_statistics(int64_t first) {
    const Planes all = planes();
    const int64_t end = first + problem_.group_planes;
    const double share = 1.0 / (problem_.size * problem_.group_planes), inverse = inverse_deviation(first);
    double shift = 0.0, projection = 0.0;
    for (int64_t i = first; i < end; ++i) {
      shift -= all.sum[i] * all.scale[i] * share;
      projection += all.dot[i] * all.scale[i] * inverse * inverse * share;
    }
    std::fill(all.projection + first, all.projection + end, projection);
    std::fill(all.shift + first, all.shift + end, shift);
    for (int64_t i = first; problem_.grad_addend.data && i < end; ++i) {
      const double through_statistics = shift - problem_.drift[first_plane_ + i] * projection;
      write(problem_.grad_addend, first_plane_ + i, all.sum[i] * all.scale[i] + through_statistics * problem_.size);
    }
  }

  // A part is a range of positions, in all the planes.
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

void run_alone(const Problem& problem, int64_t bundles, int64_t bundle_elements) {
  parallel_for(bundles, ceil_div(kGrainElements, bundle_elements), [&](int64_t begin, int64_t end) {
    Bundle bundle(problem);
    for (int64_t index = begin; index < end; ++index) {
      bundle.open(index);
      bundle.add(0, 1);
      bundle.finish();
      bundle.map(0, 1);
    }
  });
}

void run_shared(const Problem& problem, int64_t index, int64_t parts) {
  Bundle whole(problem);
  whole.open(index);
  std::vector<Bundle> shares(parts, whole);
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) shares[part].add(part, parts);
  });
  for (const Bundle& share : shares) whole.absorb(share);
  whole.finish();
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) whole.map(part, parts);
  });
}

}  // namespace
}  // namespace activation::cpu

namespace activation::norm {

void run_on_cpu(const Problem& problem) {
  const int64_t width = cpu::planes_in_bundle(problem);
  const int64_t bundles = ceil_div(problem.planes(), width), elements = width * problem.size;
  const int64_t threads = cpu::thread_count(), parts = std::min(threads, elements / cpu::kGrainElements);
  // Whole bundles go round the threads evenly, and large ones that are left over are shared.
  const int64_t shared = parts > bundles % threads ? bundles % threads : 0;
  cpu::run_alone(problem, bundles - shared, elements);
  for (int64_t index = bundles - shared; index < bundles; ++index) cpu::run_shared(problem, index, parts);
}

void run_on_cpu(const SampleSums& job) {
  cpu::parallel_for(job.channels, ceil_div(cpu::kGrainElements, job.samples), [&](int64_t begin, int64_t end) {
    for (int part = 0; part < SampleSums::kParts; ++part) {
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
