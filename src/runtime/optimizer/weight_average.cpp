#include "runtime/optimizer/weight_average.hpp"

#include <span>

#include "lockstep/ops/update.hpp"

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

void WeightAverage::reset(Stream& stream) const {
  for (const auto& [elements, weights, average] : parts_) {
    stream.copy(average.get(), weights.get(), elements * sizeof(float));
  }
}

}  // namespace lockstep
