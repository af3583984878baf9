#include "lockstep/ops/linear.hpp"

#include <algorithm>

#include "backends/cpu/gemm/gemm.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {
namespace {

bool takes_bf16(std::string_view op) {
  return op.starts_with("linear") || op.starts_with("attention") || op == "matmul" || op == "pointwise" ||
         op == "bias_gradient" || op == "rotary" || op.starts_with("swiglu");
}

// Rounding a result that a loss or a norm widens again would cost a pass, and accuracy. A sum of residuals stays in
// fp32 as in PyTorch, and so does a sum that is too deep for one block.
Precision result_precision(const KernelRequest& request, const Product& product) {
  const bool adds = !request.epilogue.empty() && request.epilogue.front() == ops::PointwiseFunction::add;
  const bool is_wanted = !request.readers.empty() && std::ranges::all_of(request.readers, takes_bf16);
  const bool is_activation = !product.left_transposed;
  return is_wanted && is_activation && !adds && product.size.depth <= Gemm::deepest_bf16_result ? request.precision
                                                                                                : Precision::fp32;
}

// A frozen weight is widened as its blocks are copied, wherever `make_gemm` can do that.
Precision right_precision(const KernelRequest& request) {
  const Precision stored = request.stored_precision(1);
  if (request.precision == Precision::bf16) return stored == Precision::fp16 ? Precision::bf16 : stored;
  return request.narrow_weights.contains(1) && request.inputs[1].shape.back() % 2 == 0 ? stored : Precision::fp32;
}

Kernel product_kernel(const KernelRequest& request, const Product& product) {
  const Precision result = result_precision(request, product);
  const Gemm gemm = make_gemm(product, request.precision, result);
  const Precision left = request.precision == Precision::bf16 ? request.input_precisions[0] : Precision::fp32;
  const Precision right = right_precision(request);
  const bool has_bias = request.op_inputs() > 2;
  const Epilogue epilogue(request, result);
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    gemm.run({.left = {arguments.inputs[0], left},
              .right = {arguments.inputs[1], right},
              .bias = has_bias ? arguments.input(2) : nullptr,
              .result = epilogue.in(arguments)},
             arguments.workspace);
  };
  return epilogue.declared_in(
      {.input_precisions = {left, right}, .workspace_bytes = gemm.workspace_bytes, .launch = launch},
      Layout::row_major);
}

// All axes but the last count as rows.
int64_t rows_of(const TensorType& type) { return type.elements() / type.shape.back(); }

}  // namespace

Kernel prepare_linear(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Linear>();
  const Shape& weight = request.inputs[1].shape;
  return product_kernel(request, {.size = {rows_of(request.inputs[0]), op.in_features(weight), op.out_features(weight)},
                                  .right_transposed = !op.weight_is_transposed});
}

Kernel prepare_linear_input_gradient(const KernelRequest& request) {
  const Shape& weight = request.inputs[1].shape;
  return product_kernel(request, {.size = {rows_of(request.inputs[0]), weight[0], weight[1]}});
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request) {
  const Shape& weight = request.outputs[0].shape;
  return product_kernel(request, {.size = {weight[0], rows_of(request.inputs[0]), weight[1]}, .left_transposed = true});
}

}  // namespace lockstep::cpu
