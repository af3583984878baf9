#include "backends/cuda/common/bf16.hpp"

#include <cuda_bf16.h>

#include "backends/cuda/common/launch.cuh"

namespace lockstep::cuda {
namespace {

__global__ void narrow_all(const float* values, __nv_bfloat16* narrow, int64_t count) {
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) narrow[i] = __float2bfloat16_rn(values[i]);
}

__global__ void widen_all(const __nv_bfloat16* narrow, float* values, int64_t count) {
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) values[i] = __bfloat162float(narrow[i]);
}

}  // namespace

void narrow_to_bf16(cudaStream_t stream, const float* values, void* narrow, int64_t count) {
  launch(narrow_all, blocks_for(count), stream, values, static_cast<__nv_bfloat16*>(narrow), count);
}

void widen_from_bf16(cudaStream_t stream, const void* narrow, float* values, int64_t count) {
  launch(widen_all, blocks_for(count), stream, static_cast<const __nv_bfloat16*>(narrow), values, count);
}

}  // namespace lockstep::cuda
