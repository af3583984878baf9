#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::cuda {

/// Each of `runs` runs of `length` keys into ascending order, in place. `length` must be a power of two.
void sort_keys(cudaStream_t stream, uint64_t* keys, int64_t length, int64_t runs = 1);

}  // namespace lockstep::cuda
