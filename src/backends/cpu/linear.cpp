#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn.hpp"

namespace lockstep::cpu {
namespace {

// All axes but the last count as rows.
Shape matrix_shape(const TensorType& type) { return {type.elements() / type.shape.back(), type.shape.back()}; }

dnnl::memory::desc matrix(const TensorType& type) { return floats(matrix_shape(type), Tag::ab); }

dnnl::memory::desc transposed(const TensorType& type) {
  const Shape shape = matrix_shape(type);
  return floats({shape[1], shape[0]}, Tag::ba);
}

// On weights that change at every step, the matmul primitive beats the inner product and sgemm, and its packing
// buffers come from the workspace.
Kernel matrix_product(const KernelRequest& request, const dnnl::memory::desc& left, const dnnl::memory::desc& right) {
  const dnnl::memory::desc result = matrix(request.outputs[0]);
  std::vector<Operand> inputs{{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}};
  dnnl::memory::desc bias;
  if (request.inputs.size() > 2) {
    bias = matrix(request.inputs[2]);
    inputs.push_back({DNNL_ARG_BIAS, bias});
  }
  return primitive_kernel(choose<dnnl::matmul>(left, right, bias, result), inputs, {DNNL_ARG_DST, result});
}

}  // namespace

Kernel prepare_linear(const KernelRequest& request) {
  return matrix_product(request, matrix(request.inputs[0]), transposed(request.inputs[1]));
}

Kernel prepare_linear_input_gradient(const KernelRequest& request) {
  return matrix_product(request, matrix(request.inputs[0]), matrix(request.inputs[1]));
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request) {
  return matrix_product(request, transposed(request.inputs[0]), matrix(request.inputs[1]));
}

}  // namespace lockstep::cpu
