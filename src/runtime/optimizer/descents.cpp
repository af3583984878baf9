#include "runtime/optimizer/descents.hpp"

#include <algorithm>
#include <map>

namespace lockstep {

Descents::Descents(const Model& model, const FlatLayout& flat, const OptimizerOptions& options)
    : by_parameter_(model.parameters().size()) {
  std::map<int64_t, size_t> by_offset;
  for (const size_t index : std::span(flat.summed).first(flat.trained)) {
    const Parameter& parameter = model.parameters()[index];
    const Descent descent{.loss = parameter.loss, .every = options.group_of(parameter).every};
    by_parameter_[index] = std::ranges::find(all_, descent) - all_.begin();
    if (by_parameter_[index] == all_.size()) all_.push_back(descent);
    if (flat.weight_offsets[index] < flat.dense_end) by_offset[flat.weight_offsets[index]] = by_parameter_[index];
  }
  if (model.loss_names().size() == 1 && all_ == std::vector{Descent{}}) all_.clear();

  for (const auto& [offset, descent] : by_offset) {
    if (!runs_.empty() && runs_.back().descent == descent) continue;
    if (!runs_.empty()) runs_.back().weights.size = offset - runs_.back().weights.offset;
    runs_.push_back({.weights = {.offset = offset, .size = flat.dense_end - offset}, .descent = descent});
  }
}

std::vector<Descents::Run> Descents::runs_in(const ops::Segment& range) const {
  std::vector<Run> parts;
  for (const Run& run : runs_) {
    const ops::Segment part = overlap(run.weights, range);
    if (part.size > 0) parts.push_back({.weights = part, .descent = run.descent});
  }
  return parts;
}

}  // namespace lockstep
