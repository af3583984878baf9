#include "model/fault.hpp"

#include <string>

#include "lockstep/ops/shapes.hpp"

namespace lockstep {

void report_fault(Assembly& assembly) {
  if (!assembly.fault) return;
  ModelGraph& model = assembly.model;
  const ops::Tensor fault(model.graph, *assembly.fault);
  if (model.loss_terms.empty()) model.output = (ops::Tensor(model.graph, model.output) + fault).id();
  for (ValueId& id : model.loss_terms) {
    const ops::Tensor terms(model.graph, id);
    const std::string name = model.graph.values()[id].name;
    // The other columns are counts.
    id = (terms + where(positions_along(terms, 1) == 0, fault, 0)).id();
    model.graph.rename(id, name);
  }
}

}  // namespace lockstep
