#include "lockstep/ops/decide.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/ops/decide_descents.hpp"

namespace lockstep::ops {

std::vector<TensorType> Decide::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0] == record_type<StepControl>() && inputs[3] == record_type<StepState>(),
         "a decision reads a control and a state");
  return {inputs[3]};
}

std::vector<TensorType> DecideDescents::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1].shape[0] % losses == 0, "each slot has the sums of every loss");
  expect(inputs[4].shape[0] == inputs[5].shape[0], "each descent has a state and a control");
  return {inputs[3], inputs[4]};
}

DescentDecision::DescentDecision(const DecideDescents& op, std::span<const TensorType> inputs)
    : step{.slots = inputs[1].shape[0] / op.losses, .tensors = inputs[2].elements()},
      clip_grad_norm(op.clip_grad_norm),
      losses(op.losses),
      descents(inputs[4].shape[0]),
      trained(inputs[6].elements()) {}

}  // namespace lockstep::ops
