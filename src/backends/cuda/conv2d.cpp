#include "lockstep/ops/conv2d.hpp"

#include <algorithm>

#include "backends/cuda/bias.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

struct Problem {
  ConvolutionPass pass;
  ops::Window window;
  TensorType x;
  TensorType weight;
  TensorType y;
};

// cuDNN's tensor-core kernels are written for channels-last, and its plain fp32 ones for row-major.
Layout layout_for(const Context& context) { return context.tf32 ? Layout::channels_last : Layout::row_major; }

CudnnTensor describe(const TensorType& tensor, Layout layout) {
  const Shape& shape = tensor.shape;
  return {.dimensions = {shape[0], shape[1], shape[2], shape[3]}, .strides = strides_of(shape, layout)};
}

// Enough for an engine that copies its tensors into another layout. It follows from the shapes and not from the memory
// that is free, so that a config always gets the same engines.
size_t workspace_limit(const Problem& problem) {
  constexpr size_t least = size_t{256} << 20U;
  return std::max(least, 2 * (problem.x.bytes() + problem.weight.bytes() + problem.y.bytes()));
}

const ConvolutionPlan& plan_for(const Problem& problem, Context& context) {
  const Layout layout = layout_for(context);
  const ConvolutionGraph graph{.pass = problem.pass,
                               .x = describe(problem.x, layout),
                               .weight = describe(problem.weight, layout),
                               .y = describe(problem.y, layout),
                               .padding = problem.window.padding,
                               .stride = problem.window.stride,
                               .dilation = problem.window.dilation,
                               .tf32 = context.tf32,
                               .max_workspace_bytes = workspace_limit(problem)};
  std::unique_ptr<ConvolutionPlan>& plan = context.convolutions[graph];
  if (!plan) plan = context.cudnn->plan(graph);
  return *plan;
}

ConvolutionAddresses addresses_for(ConvolutionPass pass, const KernelArguments& arguments) {
  const auto& [inputs, outputs, workspace] = arguments;
  if (pass == ConvolutionPass::forward) {
    return {.x = inputs[0], .weight = inputs[1], .y = outputs[0], .workspace = workspace};
  }
  if (pass == ConvolutionPass::input_gradient) {
    return {.x = outputs[0], .weight = inputs[1], .y = inputs[0], .workspace = workspace};
  }
  return {.x = inputs[1], .weight = outputs[0], .y = inputs[0], .workspace = workspace};
}

Kernel convolution_kernel(const Problem& problem, Context& context) {
  const ConvolutionPlan& plan = plan_for(problem, context);
  const Layout layout = layout_for(context);
  return {.input_layouts = {layout, layout},
          .output_layouts = {layout},
          .workspace_bytes = plan.workspace_bytes(),
          .launch = [&plan, pass = problem.pass](Stream& stream, const KernelArguments& arguments) {
            plan.execute(handle_of(stream), addresses_for(pass, arguments));
          }};
}

}  // namespace

Kernel prepare_conv2d(const KernelRequest& request, Context& context) {
  const Problem problem{.pass = ConvolutionPass::forward,
                        .window = request.op_as<ops::Conv2d>().convolution.window,
                        .x = request.inputs[0],
                        .weight = request.inputs[1],
                        .y = request.outputs[0]};
  Kernel kernel = convolution_kernel(problem, context);
  if (request.inputs.size() == 2) return kernel;
  return then_add_bias(std::move(kernel), units_of(problem.y.shape, 1, layout_for(context)));
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request, Context& context) {
  return convolution_kernel({.pass = ConvolutionPass::input_gradient,
                             .window = request.op_as<ops::Conv2dInputGradient>().convolution.window,
                             .x = request.outputs[0],
                             .weight = request.inputs[1],
                             .y = request.inputs[0]},
                            context);
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request, Context& context) {
  return convolution_kernel({.pass = ConvolutionPass::weight_gradient,
                             .window = request.op_as<ops::Conv2dWeightGradient>().convolution.window,
                             .x = request.inputs[1],
                             .weight = request.outputs[0],
                             .y = request.inputs[0]},
                            context);
}

}  // namespace lockstep::cuda
