// This folder's kernels compile together, because nvcc takes seconds to parse the headers of each file.

#include "cuda/norm/after/cancelled.cuh"
#include "cuda/norm/after/sample_sums.cuh"
