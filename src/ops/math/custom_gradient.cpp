#include "lockstep/ops/math/custom_gradient.hpp"

#include <utility>

namespace lockstep::ops {
namespace {

/// (y, the inputs that it was computed from) → y
struct CustomGradient : NamedOp<CustomGradient> {
  static constexpr std::string_view name = "custom_gradient";
  explicit CustomGradient(Backward rule) : backward(std::move(rule)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override { return {inputs[0]}; }
  std::vector<ValueId> decompose(Graph& /*graph*/, std::span<const ValueId> inputs) const override {
    return {inputs[0]};
  }

  InputGradients gradient(Graph& graph, const GradientRequest& request) const override {
    const std::vector<Tensor> x = tensors_of(graph, std::span(request.inputs).subspan(1));
    const std::vector<Tensor> dx = backward(x, {graph, request.outputs[0]}, {graph, request.output_gradient()});
    InputGradients gradients(request.inputs.size());
    for (size_t i = 0; i < x.size(); ++i) {
      if (request.wanted[i + 1]) gradients[i + 1] = sum_to_size(dx.at(i), x[i].shape()).id();
    }
    return gradients;
  }

  Backward backward;
};

}  // namespace

Tensor with_gradient(Tensor y, const std::vector<Tensor>& inputs, Backward backward) {
  std::vector<Tensor> all{y};
  all.insert(all.end(), inputs.begin(), inputs.end());
  return call(CustomGradient(std::move(backward)), all);
}

Tensor with_slope(Tensor y, Tensor x, const std::function<Tensor(Tensor x, Tensor y)>& slope) {
  return with_gradient(y, {x}, [slope](const std::vector<Tensor>& inputs, Tensor result, Tensor dy) {
    return std::vector{dy * slope(inputs[0], result)};
  });
}

}  // namespace lockstep::ops
