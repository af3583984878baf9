#include "backends/cpu/onednn/onednn_convolution.hpp"

#include "backends/cpu/onednn/onednn.hpp"

namespace lockstep::cpu {
namespace {

// A convolution in oneDNN's terms.
struct Problem {
  explicit Problem(const ConvolutionRequest& request) {
    using Type = dnnl::memory::data_type;
    const Type factors = request.input_precisions[0] == Precision::bf16 ? Type::bf16 : Type::f32;
    const ConvolutionShape& shape = request.shape;
    const auto& [window, groups] = shape.convolution;
    const Shape weight_shape{groups, shape.y[1] / groups, shape.x[1] / groups, window.size[0], window.size[1]};
    x = dnnl::memory::desc(shape.x, factors, Tag::nhwc);
    y = dnnl::memory::desc(shape.y, factors, Tag::nhwc);
    weight = floats(weight_shape, Tag::goihw);
    any_weight = dnnl::memory::desc(weight_shape, factors, Tag::any);
    any_gradient = floats(weight_shape, Tag::any);
    stride = {window.stride[0], window.stride[1]};
    gaps = {window.dilation[0] - 1, window.dilation[1] - 1};
    padding = {window.padding[0], window.padding[1]};
  }

  dnnl::convolution_forward::primitive_desc forward(const dnnl::memory::desc& bias = {}) const {
    return choose<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, dnnl::algorithm::convolution_direct, x,
                                             any_weight, bias, y, stride, gaps, padding, padding);
  }

  template <typename Primitive>
  typename Primitive::primitive_desc backward(const dnnl::memory::desc& weights) const {
    return choose_backward<Primitive>(forward(), dnnl::algorithm::convolution_direct, x, weights, y, stride, gaps,
                                      padding, padding);
  }

  dnnl::memory::desc x;
  dnnl::memory::desc y;
  dnnl::memory::desc weight;
  dnnl::memory::desc any_weight;
  dnnl::memory::desc any_gradient;
  Shape stride;
  Shape gaps;
  Shape padding;
};

Kernel grouped_kernel(const dnnl::primitive_desc_base& primitive, const std::vector<Operand>& inputs,
                      const Operand& output) {
  Kernel kernel = primitive_kernel(primitive, inputs, output);
  kernel.slow_path = fmt::format("a convolution in groups runs unfused, on oneDNN's {}", primitive.impl_info_str());
  return kernel;
}

}  // namespace

Kernel onednn_forward(const ConvolutionRequest& request) {
  const Problem problem(request);
  const bool with_bias = request.op_inputs() > 2;
  std::vector<Operand> inputs{{DNNL_ARG_SRC, problem.x}, {DNNL_ARG_WEIGHTS, problem.weight}};
  const dnnl::memory::desc bias = with_bias ? floats({request.shape.y[1]}, Tag::a) : dnnl::memory::desc();
  if (with_bias) inputs.push_back({DNNL_ARG_BIAS, bias});
  return grouped_kernel(problem.forward(bias), inputs, {DNNL_ARG_DST, problem.y});
}

Kernel onednn_input_gradient(const ConvolutionRequest& request) {
  const Problem problem(request);
  return grouped_kernel(problem.backward<dnnl::convolution_backward_data>(problem.any_weight),
                        {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_WEIGHTS, problem.weight}},
                        {DNNL_ARG_DIFF_SRC, problem.x});
}

Kernel onednn_weight_gradient(const ConvolutionRequest& request) {
  const Problem problem(request);
  return grouped_kernel(problem.backward<dnnl::convolution_backward_weights>(problem.any_gradient),
                        {{DNNL_ARG_DIFF_DST, problem.y}, {DNNL_ARG_SRC, problem.x}},
                        {DNNL_ARG_DIFF_WEIGHTS, problem.weight});
}

}  // namespace lockstep::cpu
