#include "lockstep/ops/add_changes.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> AddChanges::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == inputs[2], "each weight has a change");
  return {inputs[2]};
}

}  // namespace lockstep::ops
