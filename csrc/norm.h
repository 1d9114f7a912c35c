// One pass of a norm, as the binding describes it to the CPU and the GPU.
//
// A plane is one channel of one sample. A group is some neighbouring planes of a sample, n elements in all, that share
// a mean and a variance. Instance norm is the case of one plane a group. With d = x + addend - mean,
// r = 1 / sqrt(variance + eps) and scale = weight * r:
//
//   forward    y  = activation(d * scale + bias)
//   backward   g  = dy * activation'(d * scale + bias)
//              dx = g * scale - (A + d * r^2 * B) / n,  with A = sum(g * scale), B = sum(g * d * scale) over the group
//              dweight = sum(g * d) * r,  dbias = sum(g),  daddend = sum(dx), each over a plane
//
// So each pass takes two sums over each plane, adds those over the group, and then maps it element by element.
#pragma once

#include <cstdint>

#include "dtype.h"

namespace activation::norm {

enum class Activation { None, Relu, LeakyRelu, Silu };

// A dense array with a number for each channel, or for each plane. It may be absent.
struct Parameter {
  void* data = nullptr;
  DType dtype = DType::Float32;
  bool per_plane = false;
};

struct Problem {
  DType dtype;
  int64_t samples, channels, size;  // None is zero, channels < 2^30 and planes < 2^31.
  bool channels_last;               // [sample][position][channel], else [sample][channel][position].
  int32_t group_planes;             // Divides the channels.

  // All three have that layout. On the GPU they start at multiples of 16 bytes.
  const void* input;
  const void* grad_output;  // Null in the forward pass.
  void* output;             // y, or dx in the backward pass.

  Parameter weight, bias;
  Parameter addend;  // With one plane a group it cancels, unless it is a NaN or an infinity.
  // The forward pass writes these for each plane, unless they are null, and the backward pass reads them. The mean is
  // the group's less the addend, so that d = x - mean. Fixed statistics are instance norm's running ones: there is one
  // for each channel, and both passes read them.
  float *mean, *variance;
  float* drift;  // Likewise the mean of d over each plane, which daddend needs. It is 0 with no addend.
  bool fixed_statistics;
  Parameter grad_weight, grad_bias, grad_addend;  // Written for each plane.

  float inverse_size;  // 1 / n.
  float eps;
  Activation activation;
  float negative_slope;

  // Two more rows follow the variances: the weight and the bias as the forward pass read them, since the caller may
  // change its own before the backward pass. Fixed statistics have none.
  constexpr float* used_weight() const { return variance + (variance - mean); }
  constexpr float* used_bias() const { return variance + 2 * (variance - mean); }

  constexpr bool backward() const { return grad_output != nullptr; }
  constexpr int inputs() const { return backward() ? 2 : 1; }
  constexpr int64_t planes() const { return samples * channels; }
  constexpr int64_t pixel_bytes() const { return channels * element_size(dtype); }  // One element of each channel.
  constexpr int64_t output_bytes() const { return samples * size * pixel_bytes(); }
  constexpr int64_t input_bytes() const { return inputs() * output_bytes(); }
};

// Adds float32 gradients of [sample][channel] over the samples. The parts that are there come first.
struct SampleSums {
  static constexpr int kParts = 3;  // dweight, dbias and daddend.
  int64_t samples, channels;
  const float* sources[kParts];
  Parameter targets[kParts];
};

void run_on_cpu(const Problem& problem);
void run_on_cpu(const SampleSums& sums);

}  // namespace activation::norm
