#include "lockstep/ops/decide.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> Decide::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0] == record_type<StepControl>() && inputs[3] == record_type<StepState>(),
         "a decision reads a control and a state");
  return {inputs[3]};
}

}  // namespace lockstep::ops
