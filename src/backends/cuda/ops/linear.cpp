#include "lockstep/ops/linear.hpp"

#include "backends/cuda/layout.hpp"
#include "backends/cuda/ops/row_product.hpp"
#include "backends/cuda/primitives/matmul.hpp"

namespace lockstep::cuda {

Kernel prepare_linear(const KernelRequest& request, Context& context) {
  const auto& op = request.op_as<ops::Linear>();
  if (!op.weight_is_transposed && !context.tf32) {
    if (std::optional<Kernel> kernel = try_row_product(request)) return *std::move(kernel);
  }
  const Shape& weight = request.inputs[1].shape;
  return matmul_kernel({.m = rows_of(request.inputs[0]).count,
                        .n = op.out_features(weight),
                        .k = op.in_features(weight),
                        .b_transposed = !op.weight_is_transposed,
                        .result = request.precision},
                       request, context);
}

Kernel prepare_linear_input_gradient(const KernelRequest& request, Context& context) {
  const Shape& weight = request.inputs[1].shape;
  return matmul_kernel(
      {.m = rows_of(request.inputs[0]).count, .n = weight[1], .k = weight[0], .result = request.precision}, request,
      context);
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request, Context& context) {
  const Shape& weight = request.outputs[0].shape;
  return matmul_kernel({.m = weight[0], .n = weight[1], .k = rows_of(request.inputs[0]).count, .a_transposed = true},
                       request, context);
}

}  // namespace lockstep::cuda
