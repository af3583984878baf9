#include "lockstep/ops/pointwise.hpp"

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"

namespace lockstep::cuda {

Kernel prepare_pointwise(const KernelRequest& request, Context& /*context*/) {
  const auto& chain = request.op_as<ops::Pointwise>().chain;
  const Epilogue epilogue(request, chain);
  const Layout layout = common_layout(request.input_layouts);
  const Precision from = request.input_precisions[0];
  // The caller wants fp32, as of the sum of a tied weight's gradients.
  const Precision to = request.readers.empty() ? Precision::fp32 : precision_after(chain, from, request);
  return with_launch(epilogue.with_operands({.input_layouts = {layout},
                                             .output_layouts = {layout},
                                             .input_precisions = {from},
                                             .output_precisions = {to},
                                             .may_overwrite_input = from == to}),
                     [epilogue](const Call& call) { epilogue.run(call, call.values(0)); });
}

}  // namespace lockstep::cuda
