// This folder's kernels compile together, because nvcc takes seconds to parse the headers of each file.

#include "cuda/norm/small/groups.cuh"
#include "cuda/norm/small/packed.cuh"
#include "cuda/norm/small/registers.cuh"
#include "cuda/norm/small/scalars.cuh"
