#include "lockstep/ops/conv2d.hpp"

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"

namespace lockstep::cuda {
namespace {

struct Problem {
  CudnnOperation operation;
  ops::Window window;
  std::array<Shape, 2> factors;
  Shape result;
  /// Also of a weight gradient, as under PyTorch's autocast: cuDNN's tuned engines write the type that they read.
  Precision precision;
  Layout layout;
  bool tf32;

  CudnnGraph graph() const {
    return {.operation = operation,
            .inputs = {describe(factors[0], layout, precision), describe(factors[1], layout, precision)},
            .outputs = {describe(result, layout, precision)},
            .padding = window.padding,
            .stride = window.stride,
            .dilation = window.dilation,
            .tf32 = tf32};
  }
};

Kernel convolution_kernel(CudnnOperation operation, const ops::Window& window, const KernelRequest& request,
                          Context& context) {
  Problem problem{.operation = operation,
                  .window = window,
                  .factors = {request.inputs[0].shape, request.inputs[1].shape},
                  .result = request.outputs[0].shape,
                  .precision = request.precision,
                  .layout = context.convolution_layout(request),
                  .tf32 = context.allows_tf32(request)};
  const CudnnAnswer& wanted = context.cudnn.plan(problem.graph());
  if (!wanted.plan) problem.precision = Precision::fp32;
  const auto& [plan, shortfall] = context.cudnn.plan(problem.graph());
  if (!plan) refuse("{}\n  Run again with CUDNN_LOGLEVEL_DBG=1 CUDNN_LOGDEST_DBG=stderr to see why.", shortfall);
  return with_launch({.input_layouts = {problem.layout, problem.layout},
                      .output_layouts = {problem.layout},
                      .input_precisions = {problem.precision, problem.precision},
                      .output_precisions = {problem.precision},
                      .workspace_bytes = plan->workspace_bytes(),
                      .slow_path = wanted.shortfall},
                     [plan = plan.get()](const Call& call) {
                       const auto& [inputs, outputs, workspace] = call.arguments;
                       plan->execute(call.stream,
                                     {.inputs = {inputs[0], inputs[1]}, .outputs = outputs, .workspace = workspace});
                     });
}

}  // namespace

Kernel prepare_conv2d(const KernelRequest& request, Context& context) {
  const ops::Window& window = request.op_as<ops::Conv2d>().convolution.window;
  Kernel kernel = convolution_kernel(CudnnOperation::convolution, window, request, context);
  const Units output = units_of(request.outputs[0].shape, 1, kernel.output_layout(0));
  return then_finish(std::move(kernel), request, output);
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request, Context& context) {
  const ops::Window& window = request.op_as<ops::Conv2dInputGradient>().convolution.window;
  return convolution_kernel(CudnnOperation::convolution_input_gradient, window, request, context);
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request, Context& context) {
  const ops::Window& window = request.op_as<ops::Conv2dWeightGradient>().convolution.window;
  return convolution_kernel(CudnnOperation::convolution_weight_gradient, window, request, context);
}

}  // namespace lockstep::cuda
