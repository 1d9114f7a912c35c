// This folder's kernels compile together, because nvcc takes seconds to parse the headers of each file.

#include "cuda/norm/patches/flat.cuh"
#include "cuda/norm/patches/patches.cuh"
