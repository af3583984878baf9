#include "lockstep/ops/pointwise.hpp"

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"

namespace lockstep::cuda {
namespace {

// As under PyTorch's autocast, a sum with an fp32 term is fp32. So a residual stream is never rounded.
Precision result_precision(const std::vector<ops::PointwiseFunction>& chain, const std::vector<Precision>& inputs) {
  size_t operand = 0;
  for (const ops::PointwiseFunction function : chain) {
    if (ops::takes_operand(function)) ++operand;
    if (function == ops::PointwiseFunction::add && inputs[operand] == Precision::fp32) return Precision::fp32;
  }
  return inputs[0];
}

}  // namespace

Kernel prepare_pointwise(const KernelRequest& request, Context& /*context*/) {
  const auto& chain = request.op_as<ops::Pointwise>().chain;
  const Epilogue epilogue(request, chain);
  const Layout layout = common_layout(request.input_layouts);
  const Precision from = request.input_precisions[0];
  // The caller wants fp32, as of the sum of a tied weight's gradients.
  const Precision to = request.readers.empty() ? Precision::fp32 : result_precision(chain, request.input_precisions);
  return with_launch(epilogue.with_operands({.input_layouts = {layout},
                                             .output_layouts = {layout},
                                             .input_precisions = {from},
                                             .output_precisions = {to},
                                             .may_overwrite_input = from == to}),
                     [epilogue](const Call& call) { epilogue.run(call, call.values(0)); });
}

}  // namespace lockstep::cuda
