#include "lockstep/ops/update.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<UpdateRange> UpdateScope::chunks(int64_t longest) const {
  std::vector<UpdateRange> all;
  for (const auto& [elements, state_offset, weight_decay] : ranges) {
    for (int64_t done = 0; done < elements.size; done += longest) {
      all.push_back({.elements = {.offset = elements.offset + done, .size = std::min(longest, elements.size - done)},
                     .state_offset = state_offset + done,
                     .weight_decay = weight_decay});
    }
  }
  return all;
}

std::vector<TensorType> Update::infer(std::span<const TensorType> inputs) const {
  expect(inputs.size() == 4 + state_tensors, "an update has its optimizer's state");
  expect(inputs[2] == inputs[3], "each weight has a gradient");
  for (const UpdateRange& range : scope.ranges) {
    expect(range.elements.offset + range.elements.size <= inputs[3].elements(), "an update stays within the weights");
    for (const TensorType& state : inputs.subspan(4))
      expect(range.state_offset + range.elements.size <= state.elements(), "an update stays within its state");
  }
  return {inputs.begin() + 1, inputs.end()};
}

std::vector<TensorType> StepScalars::infer(std::span<const TensorType> /*inputs*/) const {
  return std::vector<TensorType>(3);
}

std::vector<TensorType> MovingAverage::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == inputs[2], "each value has an average");
  return {inputs[2]};
}

std::vector<TensorType> UpdateStatistics::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == inputs[2], "each running statistic has a sum");
  return {inputs[2]};
}

std::vector<TensorType> ScatterRows::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0].shape == Shape{inputs[1].elements(), inputs[2].shape.back()}, "each id has a row of the table");
  return {inputs[2]};
}

}  // namespace lockstep::ops
