#include "lockstep/ops/update.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> Update::infer(std::span<const TensorType> inputs) const {
  expect(inputs.size() == 3 + rule.moments(), "an update has its optimizer's moments");
  std::vector<TensorType> outputs{record_type<UpdateEffect>()};
  for (const TensorType& flat : inputs.subspan(2)) {
    expect(flat == inputs[1], "the flat buffers have one size");
    outputs.push_back(flat);
  }
  if (leaves_changes) outputs.push_back(inputs[1]);
  return outputs;
}

std::vector<DecayRange> Update::stretches(int64_t count, int64_t longest) const {
  std::vector<DecayRange> all;
  int64_t done = 0;
  const auto cover_up_to = [&](int64_t end, double weight_decay) {
    for (; done < end; done += all.back().elements.size) {
      all.push_back(
          {.elements = {.offset = done, .size = std::min(longest, end - done)}, .weight_decay = weight_decay});
    }
  };
  for (const auto [offset, size] : undecayed) {
    cover_up_to(offset, rule.weight_decay);
    cover_up_to(std::min(count, round_up<int64_t>(offset + size, 64)), 0);
  }
  cover_up_to(count, rule.weight_decay);
  return all;
}

std::vector<TensorType> MoveAverages::infer(std::span<const TensorType> inputs) const {
  expect(inputs[1] == inputs[2], "each running statistic has a sum");
  return {inputs[2]};
}

std::vector<TensorType> ScatterRows::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0].shape == Shape{inputs[1].elements(), inputs[2].shape.back()}, "each id has a row of the table");
  return {inputs[2]};
}

}  // namespace lockstep::ops
