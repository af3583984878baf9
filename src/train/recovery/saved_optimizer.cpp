#include "train/recovery/saved_optimizer.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/name_patterns.hpp"

namespace lockstep {
namespace {

OptimizerOptions optimizer_of(const RunIdentity& saved) {
  const Config config = Config::parse(saved.config, "the checkpoint's config");
  return read_optimizer_options(config.root().section("optimizer"));
}

}  // namespace

// Names cannot tell: SGD and Muon both have a momentum_buffer, on scales that differ twentyfold.
void check_same_optimizers(const RunIdentity& saved, const OptimizerOptions& now,
                           std::span<const Parameter> parameters) {
  const OptimizerOptions before = optimizer_of(saved);
  for (const Parameter& parameter : parameters) {
    if (parameter.role != Role::trained || selects(before.tensors.freeze, parameter)) continue;
    const ParameterGroup& old_group = before.group_of(parameter);
    const ParameterGroup& new_group = now.group_of(parameter);
    if (old_group.type == new_group.type) continue;
    refuse(
        "the run cannot be resumed with these optimizer.groups: {} was trained by {}, and {} would train it by {}\n"
        "  Undo the change, or start a run in another --run-dir with model.init_from set to a checkpoint's folder.",
        quote(parameter.name), old_group.type, quote(new_group.key), new_group.type);
  }
}

bool lowers_a_rate(const RunIdentity& saved, const OptimizerOptions& now, std::span<const Parameter> parameters) {
  const OptimizerOptions before = optimizer_of(saved);
  return std::ranges::any_of(parameters, [&](const Parameter& parameter) {
    return parameter.role == Role::trained && now.group_of(parameter).lr < before.group_of(parameter).lr;
  });
}

}  // namespace lockstep
