#include "model/simplify.hpp"

#include "lockstep/ops/simplify.hpp"

namespace lockstep {

void simplify(Assembly& assembly, std::span<BackwardStart> starts) {
  ModelGraph& model = assembly.model;
  std::vector<ValueId*> named{&model.output};
  for (NamedValue& output : model.outputs) named.push_back(&output.value);
  for (Activation& activation : model.activations) named.insert(named.end(), {&activation.input, &activation.output});
  for (auto& [tensor, statistic] : assembly.statistics) named.push_back(&statistic);
  for (std::vector<ValueId>* list : {&model.layer_inputs, &model.loss_terms, &model.counts}) {
    for (ValueId& value : *list) named.push_back(&value);
  }
  for (BackwardStart& start : starts) {
    for (size_t i = 0; i < start.values.size(); ++i) named.insert(named.end(), {&start.values[i], &start.gradients[i]});
  }

  std::vector<ValueId> ids;
  ids.reserve(named.size());
  for (const ValueId* value : named) ids.push_back(*value);
  ids = ops::simplify(model.graph, ids);
  for (size_t i = 0; i < ids.size(); ++i) *named[i] = ids[i];
}

}  // namespace lockstep
