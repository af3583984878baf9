#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::cuda {

/// Into ascending order, in place. `count` must be a power of two.
void sort_keys(cudaStream_t stream, uint64_t* keys, int64_t count);

}  // namespace lockstep::cuda
