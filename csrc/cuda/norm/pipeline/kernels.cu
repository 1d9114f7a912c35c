// This folder's kernels compile together, because nvcc takes seconds to parse the headers of each file.

#include "cuda/norm/pipeline/columns.cuh"
#include "cuda/norm/pipeline/planes.cuh"
