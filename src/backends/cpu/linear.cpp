#include <utility>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn.hpp"

namespace lockstep::cpu {
namespace {

// A row-major tensor, of which all axes but the last count as rows, or its transpose.
struct Matrix {
  explicit Matrix(const TensorType& type)
      : shape{type.elements() / type.shape.back(), type.shape.back()}, strides{shape[1], 1} {}

  Matrix transposed() const {
    Matrix result = *this;
    std::swap(result.shape[0], result.shape[1]);
    std::swap(result.strides[0], result.strides[1]);
    return result;
  }

  dnnl::memory::desc layout() const { return {shape, dnnl::memory::data_type::f32, strides}; }

  Shape shape;
  Shape strides;
};

// oneDNN's sgemm often reads a factor where it lies. Steps along the sum of a large power of two then fall into a few
// cache sets, which can halve the speed. A copy with longer steps pays if each element is used often enough.
Matrix spread_over_cache_sets(Matrix factor, size_t summed_axis, int64_t uses) {
  constexpr int64_t half_page_floats = 512;
  constexpr int64_t line_floats = 16;
  if (factor.strides[summed_axis] % half_page_floats == 0 && uses >= 32) factor.strides[summed_axis] += line_floats;
  return factor;
}

// On weights that change at every step, the matmul primitive beats the inner product and sgemm.
Kernel matrix_product(const KernelRequest& request, const Matrix& left, const Matrix& right) {
  const dnnl::memory::desc result = Matrix(request.outputs[0]).layout();
  std::vector<Operand> inputs{{DNNL_ARG_SRC, left.layout()}, {DNNL_ARG_WEIGHTS, right.layout()}};
  dnnl::memory::desc bias;
  if (request.inputs.size() > 2) {
    bias = Matrix(request.inputs[2]).layout();
    inputs.push_back({DNNL_ARG_BIAS, bias});
  }
  auto product = choose<dnnl::matmul>(left.layout(), right.layout(), bias, result);
  // Without AVX-512, it may fall back on sgemm after all.
  if (std::string_view(product.impl_info_str()).starts_with("gemm")) {
    product = choose<dnnl::matmul>(spread_over_cache_sets(left, 1, right.shape[1]).layout(),
                                   spread_over_cache_sets(right, 0, left.shape[0]).layout(), bias, result);
  }
  return primitive_kernel(product, inputs, {DNNL_ARG_DST, result});
}

}  // namespace

Kernel prepare_linear(const KernelRequest& request) {
  return matrix_product(request, Matrix(request.inputs[0]), Matrix(request.inputs[1]).transposed());
}

Kernel prepare_linear_input_gradient(const KernelRequest& request) {
  return matrix_product(request, Matrix(request.inputs[0]), Matrix(request.inputs[1]));
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request) {
  return matrix_product(request, Matrix(request.inputs[0]).transposed(), Matrix(request.inputs[1]));
}

}  // namespace lockstep::cpu
