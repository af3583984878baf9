#include "lockstep/ops/dropout.hpp"

#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

std::vector<TensorType> Dropout::infer(std::span<const TensorType> inputs) const {
  const int64_t samples = inputs[0].shape.at(0);
  expect(inputs[1] == TensorType{.shape = {samples}, .dtype = DType::i64}, "dropout has one key for each sample");
  if (inputs[0].elements() / samples > std::numeric_limits<uint32_t>::max()) {
    refuse("takes fewer than 2³² values a sample, but gets {}", to_batch_string(inputs[0].shape));
  }
  return {inputs[0]};
}

InputGradients Dropout::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(*this, {request.output_gradient(), request.inputs[1]}), std::nullopt};
}

}  // namespace lockstep::ops
