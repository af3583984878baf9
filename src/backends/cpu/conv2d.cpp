#include "lockstep/ops/conv2d.hpp"

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn.hpp"
#include "backends/cpu/winograd/winograd.hpp"

namespace lockstep::cpu {
namespace {

using enum Layout;

// A convolution in oneDNN's terms.
struct Problem {
  explicit Problem(const ConvolutionShape& shape) : x(floats(shape.x, Tag::nhwc)), y(floats(shape.y, Tag::nhwc)) {
    const auto& [window, groups] = shape.convolution;
    Shape weight_shape{shape.y[1] / groups, shape.x[1] / groups, window.size[0], window.size[1]};
    if (groups > 1) weight_shape = batched(groups, weight_shape);
    weight = floats(weight_shape, groups > 1 ? Tag::goihw : Tag::oihw);
    any_weight = floats(weight_shape, Tag::any);
    stride = {window.stride[0], window.stride[1]};
    gaps = {window.dilation[0] - 1, window.dilation[1] - 1};
    padding = {window.padding[0], window.padding[1]};
  }

  dnnl::convolution_forward::primitive_desc forward(const dnnl::memory::desc& bias = {}) const {
    return choose<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, dnnl::algorithm::convolution_direct, x,
                                             any_weight, bias, y, stride, gaps, padding, padding);
  }

  template <typename Primitive>
  typename Primitive::primitive_desc backward() const {
    return choose_backward<Primitive>(forward(), dnnl::algorithm::convolution_direct, x, any_weight, y, stride, gaps,
                                      padding, padding);
  }

  dnnl::memory::desc x;
  dnnl::memory::desc y;
  dnnl::memory::desc weight;
  dnnl::memory::desc any_weight;
  Shape stride;
  Shape gaps;
  Shape padding;
};

Kernel direct_forward(const ConvolutionShape& shape, bool with_bias) {
  const Problem problem(shape);
  std::vector<Operand> inputs{{DNNL_ARG_SRC, problem.x}, {DNNL_ARG_WEIGHTS, problem.weight}};
  const dnnl::memory::desc bias = with_bias ? floats({shape.y[1]}, Tag::a) : dnnl::memory::desc();
  if (with_bias) inputs.push_back({DNNL_ARG_BIAS, bias});
  return primitive_kernel(problem.forward(bias), inputs, {DNNL_ARG_DST, problem.y});
}

Kernel direct_input_gradient(const ConvolutionShape& shape) {
  const Problem problem(shape);
  return primitive_kernel(problem.backward<dnnl::convolution_backward_data>(),
                          {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_WEIGHTS, problem.weight}},
                          {DNNL_ARG_DIFF_SRC, problem.x});
}

Kernel direct_weight_gradient(const ConvolutionShape& shape) {
  const Problem problem(shape);
  return primitive_kernel(problem.backward<dnnl::convolution_backward_weights>(),
                          {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_SRC, problem.x}},
                          {DNNL_ARG_DIFF_WEIGHTS, problem.weight});
}

Kernel with_layouts(Kernel kernel, std::vector<Layout> inputs, Layout output) {
  kernel.input_layouts = std::move(inputs);
  kernel.output_layouts = {output};
  return kernel;
}

}  // namespace

Kernel prepare_conv2d(const KernelRequest& request) {
  const ConvolutionShape shape{request.op_as<ops::Conv2d>().convolution, request.inputs[0].shape,
                               request.outputs[0].shape};
  return with_layouts(winograd_pays(shape) ? winograd_forward(shape) : direct_forward(shape, request.inputs.size() > 2),
                      {channels_last}, channels_last);
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dInputGradient>();
  const ConvolutionShape shape{op.convolution, op.input_shape, request.inputs[0].shape};
  return with_layouts(winograd_pays(shape) ? winograd_input_gradient(shape) : direct_input_gradient(shape),
                      {channels_last}, channels_last);
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dWeightGradient>();
  const ConvolutionShape shape{op.convolution, request.inputs[1].shape, request.inputs[0].shape};
  return with_layouts(winograd_pays(shape) ? winograd_weight_gradient(shape) : direct_weight_gradient(shape),
                      {channels_last, channels_last}, row_major);
}

}  // namespace lockstep::cpu
