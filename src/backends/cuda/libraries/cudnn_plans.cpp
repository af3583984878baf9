#include "backends/cuda/libraries/cudnn_plans.hpp"

#include <algorithm>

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

CudnnGraph layer_norm_graph(const Rows& rows, float epsilon, Precision x, Precision y) {
  const auto matrix = [&](Precision precision) {
    return describe({rows.count, rows.width}, Layout::channels_last, precision);
  };
  const CudnnTensor per_row = describe({rows.count}, Layout::channels_last);
  const CudnnTensor per_column = describe({1, rows.width}, Layout::channels_last);
  return {.operation = CudnnOperation::layer_norm,
          .inputs = {matrix(x), per_column, per_column},
          .outputs = {matrix(y), per_row, per_row},
          .epsilon = epsilon};
}

const CudnnAnswer& CudnnPlans::plan(CudnnGraph graph) {
  constexpr size_t least = size_t{256} << 20U;
  graph.max_workspace_bytes += std::max(least, 2 * (bytes_as_fp32(graph.inputs) + bytes_as_fp32(graph.outputs)));
  if (const auto known = answers_.find(graph); known != answers_.end()) return known->second;
  return answers_.emplace(graph, cudnn_->plan(graph)).first->second;
}

}  // namespace lockstep::cuda
