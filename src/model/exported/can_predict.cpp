#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

void check_can_predict(const Model& model) {
  if (!model.has_prediction()) {
    refuse(
        "the model returns only its loss, so it has nothing to predict.\n  Have forward return a prediction too, as in "
        "`return loss, logits`.");
  }
  if (!model.sample().has_target()) return;
  const ModelGraph pass = model.build(1, Pass::predict);
  const ValueId labels = pass.fields[model.sample().target_index()];
  for (const Node& node : live_nodes(pass.graph.nodes(), std::span(&pass.output, 1))) {
    if (std::ranges::count(node.inputs, labels) == 0) continue;
    refuse(
        "the model's prediction depends on its labels, which {} reads, so it cannot be made without them.\n  Use "
        "lockstep eval, or train with the labels as one of the named \"inputs\".",
        node.origin.layer);
  }
}

}  // namespace lockstep
