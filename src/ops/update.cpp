#include "lockstep/ops/update.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> Update::infer(std::span<const TensorType> inputs) const {
  expect(inputs.size() == 3 + rule.moments(), "an update has its optimizer's moments");
  std::vector<TensorType> outputs{record_type<UpdateEffect>()};
  for (const TensorType& flat : inputs.subspan(2)) {
    expect(flat == inputs[1], "the flat buffers have one size");
    outputs.push_back(flat);
  }
  return outputs;
}

}  // namespace lockstep::ops
