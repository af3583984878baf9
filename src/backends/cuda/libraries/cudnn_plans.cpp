#include "backends/cuda/libraries/cudnn_plans.hpp"

#include <algorithm>

#include "backends/cuda/layout.hpp"

namespace lockstep::cuda {
namespace {

size_t bytes_as_fp32(const std::vector<CudnnTensor>& tensors) {
  size_t bytes = 0;
  for (const CudnnTensor& tensor : tensors) {
    bytes += element_count({tensor.dimensions.begin(), tensor.dimensions.end()}) * sizeof(float);
  }
  return bytes;
}

}  // namespace

CudnnTensor describe(Shape shape, Layout layout, Precision precision) {
  shape.resize(4, 1);
  return {.dimensions = {shape[0], shape[1], shape[2], shape[3]},
          .strides = strides_of(shape, layout),
          .bf16 = precision == Precision::bf16};
}

const CudnnAnswer& CudnnPlans::plan(CudnnGraph graph) {
  constexpr size_t least = size_t{256} << 20U;
  graph.max_workspace_bytes += std::max(least, 2 * (bytes_as_fp32(graph.inputs) + bytes_as_fp32(graph.outputs)));
  if (const auto known = answers_.find(graph); known != answers_.end()) return known->second;
  return answers_.emplace(graph, cudnn_->plan(graph)).first->second;
}

}  // namespace lockstep::cuda
