// One pass of instance norm, as the binding describes it to the CPU and the GPU.
//
// A plane is one channel of one sample. With d = x - mean and scale = weight / sqrt(variance + eps):
//
//   forward    y  = activation(d * scale + bias)
//   backward   g  = dy * activation'(d * scale + bias)
//              dx = (g - sum(g) / size - d * sum(g * d) / (size * (variance + eps))) * scale
//              dweight = sum(g * d) / sqrt(variance + eps),  dbias = sum(g)
//
// So each pass takes two sums over a plane, and then maps it element by element.
#pragma once

#include <cstdint>

#include "dtype.h"

namespace activation::norm {

enum class Activation { None, Relu, LeakyRelu };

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

  // All three have that layout. On the GPU they start at multiples of 16 bytes.
  const void* input;
  const void* grad_output;  // Null in the forward pass.
  void* output;             // y, or dx in the backward pass.

  Parameter weight, bias;
  // The forward pass writes these for each plane, unless they are null, and the backward pass reads them. Fixed
  // statistics are the running ones: there is one for each channel, and both passes read them.
  float *mean, *variance;
  bool fixed_statistics;
  Parameter grad_weight, grad_bias;  // Written for each plane.

  float inverse_size;
  float eps;
  Activation activation;
  float negative_slope;

  constexpr bool backward() const { return grad_output != nullptr; }
  constexpr int64_t planes() const { return samples * channels; }
};

// Adds float32 gradients of [sample][channel] over the samples. A part with no target is left out.
struct SampleSums {
  int64_t samples, channels;
  const float* sources[2];
  Parameter targets[2];
};

void run_on_cpu(const Problem& problem);
void run_on_cpu(const SampleSums& sums);

}  // namespace activation::norm
