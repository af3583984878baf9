#include "lockstep/ops/norms.hpp"

#include <memory>

namespace lockstep::ops {

std::vector<Tensor> RmsNorm::forward(std::span<const Tensor> inputs) const {
  const Tensor x = inputs[0];
  const Tensor y = x * rsqrt(mean(x * x, {-1}, true) + eps);
  return {inputs.size() > 1 ? y * inputs[1] : y};
}

InputGradients RmsNorm::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector inputs{request.output_gradient()};
  inputs.insert(inputs.end(), request.inputs.begin(), request.inputs.end());
  const bool of_weight = request.inputs.size() > 1 && request.wanted[1];
  const std::vector<ValueId> outputs = graph.add_node(std::make_shared<const RmsNormGradient>(eps, of_weight), inputs);
  InputGradients gradients(outputs.begin(), outputs.end());
  gradients.resize(request.inputs.size());
  return gradients;
}

std::vector<Tensor> RmsNormGradient::forward(std::span<const Tensor> inputs) const {
  const Tensor dy = inputs[0];
  const Tensor x = inputs[1];
  const Tensor scale = rsqrt(mean(x * x, {-1}, true) + eps);
  const Tensor normal = x * scale;
  const Tensor dnormal = inputs.size() > 2 ? dy * inputs[2] : dy;
  const Tensor dx = (dnormal - (normal * mean(dnormal * normal, {-1}, true))) * scale;
  if (!of_weight) return {dx};
  return {dx, sum_to_size(dy * normal, inputs[2].shape())};
}

std::vector<Tensor> GroupNorm::forward(std::span<const Tensor> inputs) const {
  const Tensor x = inputs[0];
  const int64_t members = x.size(1) / groups;
  const Tensor grouped = reshape(x, {x.size(0), groups, members, -1});
  // The mean of the squares less the squared mean would cancel to noise, or below zero, for large inputs.
  const Tensor centred = grouped - mean(grouped, {2, 3}, true);
  Tensor y = centred * rsqrt(mean(centred * centred, {2, 3}, true) + eps);
  if (inputs.size() > 1) y = y * reshape(inputs[1], {groups, members, 1});
  if (inputs.size() > 2) y = y + reshape(inputs[2], {groups, members, 1});
  return {reshape(y, x.shape())};
}

}  // namespace lockstep::ops
