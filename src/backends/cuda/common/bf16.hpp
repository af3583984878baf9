#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace lockstep::cuda {

// `values` may start at any float. `narrow` has room for `count` 16-bit values.

/// Rounds to the nearest, ties to even.
void narrow_to_bf16(cudaStream_t stream, const float* values, void* narrow, int64_t count);
void widen_from_bf16(cudaStream_t stream, const void* narrow, float* values, int64_t count);

}  // namespace lockstep::cuda
