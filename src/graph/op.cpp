#include "lockstep/graph/op.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep {

ValueId GradientRequest::output_gradient() const {
  for (size_t output = 1; output < output_gradients.size(); ++output) {
    if (output_gradients[output]) refuse("has no gradient for its output {}", output);
  }
  expect(output_gradients.front().has_value(), "a gradient is asked of an op that has received one");
  return output_gradients.front().value_or(0);
}

InputGradients Op::gradient(Graph& /*graph*/, const GradientRequest& /*request*/) const { refuse("has no gradient"); }

}  // namespace lockstep
