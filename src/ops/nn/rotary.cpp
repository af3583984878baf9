#include "lockstep/ops/nn/rotary.hpp"

#include <iterator>

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<Tensor> Rotary::forward(std::span<const Tensor> inputs) const {
  const int64_t width = inputs[1].size(-1);
  const int64_t half = width / 2;
  const int64_t tokens = inputs[1].numel() / width;
  expect(width % 2 == 0 && inputs[0].size(-1) % width == 0 && inputs[0].numel() == tokens * inputs[0].size(-1),
         "rotary positions have a row of angles for each token, and whole heads");
  const Tensor x = reshape(inputs[0], {tokens, -1, width});
  const Tensor table = reshape(inputs[1], {tokens, 1, width});
  const Tensor first = slice(x, 2, 0, half);
  const Tensor second = slice(x, 2, half, width);
  const Tensor cosine = slice(table, 2, 0, half);
  const Tensor sine = slice(table, 2, half, width) * (inverse ? -1.0 : 1.0);
  return {reshape(cat({(first * cosine) - (second * sine), (second * cosine) + (first * sine)}, 2), inputs[0].shape())};
}

InputGradients Rotary::gradient(Graph& graph, const GradientRequest& request) const {
  if (request.wanted[1]) return Composite::gradient(graph, request);
  return {graph.add(Rotary(!inverse), {request.output_gradient(), request.inputs[1]}), std::nullopt};
}

Tensor rotary_table(Tensor positions, std::span<const float> frequencies, double scale) {
  const Tensor angles =
      unsqueeze(cast(positions, DType::f32), -1) * constant(positions.graph(), {std::ssize(frequencies)}, frequencies);
  return cat({cos(angles) * scale, sin(angles) * scale}, -1);
}

}  // namespace lockstep::ops
