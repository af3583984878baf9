#include "lockstep/ops/conv2d.hpp"

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn.hpp"

namespace lockstep::cpu {
namespace {

using enum Layout;

// A convolution in oneDNN's terms.
struct Problem {
  Problem(const ops::Convolution& convolution, const Shape& x_shape, const Shape& y_shape)
      : x(floats(x_shape, Tag::nhwc)), y(floats(y_shape, Tag::nhwc)) {
    const auto& [window, groups] = convolution;
    Shape shape{y_shape[1] / groups, x_shape[1] / groups, window.size[0], window.size[1]};
    if (groups > 1) shape = batched(groups, shape);
    weight = floats(shape, groups > 1 ? Tag::goihw : Tag::oihw);
    any_weight = floats(shape, Tag::any);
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

Kernel with_layouts(Kernel kernel, std::vector<Layout> inputs, Layout output) {
  kernel.input_layouts = std::move(inputs);
  kernel.output_layouts = {output};
  return kernel;
}

}  // namespace

Kernel prepare_conv2d(const KernelRequest& request) {
  const Problem problem(request.op_as<ops::Conv2d>().convolution, request.inputs[0].shape, request.outputs[0].shape);
  std::vector<Operand> inputs{{DNNL_ARG_SRC, problem.x}, {DNNL_ARG_WEIGHTS, problem.weight}};
  dnnl::memory::desc bias;
  if (request.inputs.size() > 2) {
    bias = floats(request.inputs[2].shape, Tag::a);
    inputs.push_back({DNNL_ARG_BIAS, bias});
  }
  return with_layouts(primitive_kernel(problem.forward(bias), inputs, {DNNL_ARG_DST, problem.y}), {channels_last},
                      channels_last);
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dInputGradient>();
  const Problem problem(op.convolution, op.input_shape, request.inputs[0].shape);
  return with_layouts(primitive_kernel(problem.backward<dnnl::convolution_backward_data>(),
                                       {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_WEIGHTS, problem.weight}},
                                       {DNNL_ARG_DIFF_SRC, problem.x}),
                      {channels_last}, channels_last);
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dWeightGradient>();
  const Problem problem(op.convolution, request.inputs[1].shape, request.inputs[0].shape);
  return with_layouts(primitive_kernel(problem.backward<dnnl::convolution_backward_weights>(),
                                       {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_SRC, problem.x}},
                                       {DNNL_ARG_DIFF_WEIGHTS, problem.weight}),
                      {channels_last, channels_last}, row_major);
}

}  // namespace lockstep::cpu
