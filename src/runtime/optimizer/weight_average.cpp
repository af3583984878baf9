#include "runtime/optimizer/weight_average.hpp"

#include <span>

#include "lockstep/ops/update.hpp"
#include "runtime/stored_tensors.hpp"

namespace lockstep {

WeightAverage::WeightAverage(const Model& model, const FlatLayout& flat, double decay, Address weights,
                             MemoryPlan& memory)
    : decay_(decay), places_(model.parameters().size()) {
  const auto add_part = [&](int64_t offset, int64_t elements) {
    parts_.push_back({.elements = elements,
                      .weights = weights.after(offset),
                      .average = memory.declare_floats(MemoryUse::optimizer_state, elements)});
    return parts_.back().average;
  };
  const Address dense = flat.dense_end > 0 ? add_part(0, flat.dense_end) : Address();
  for (const size_t index : std::span(flat.summed).first(flat.trained)) {
    const int64_t offset = flat.weight_offsets[index];
    places_[index] = offset < flat.dense_end ? dense.after(offset)
                                             : add_part(offset, element_count(model.parameters()[index].shape));
  }
}

void WeightAverage::plan_update(Address step, Routine& out) const {
  for (const auto& [elements, weights, average] : parts_) {
    const TensorType type{.shape = {elements}};
    out.add(ops::MovingAverage(decay_), {{ops::record_type<ops::StepState>(), step}, {type, weights}, {type, average}});
  }
}

void WeightAverage::restore(const DeviceQueue& queue, const Model& model, std::span<const HostTensor> tensors) const {
  for (const auto& [elements, weights, average] : parts_) {
    queue.stream().copy(average.get(), weights.get(), elements * sizeof(float));
  }
  for (size_t index = 0; index < places_.size() && !tensors.empty(); ++index) {
    const Parameter& parameter = model.parameters()[index];
    if (places_[index] && !upload(queue, parameter, places_[index]->get<float>(), tensors)) {
      refuse("the saved average of the weights lacks the model's {}", parameter.name);
    }
  }
}

}  // namespace lockstep
