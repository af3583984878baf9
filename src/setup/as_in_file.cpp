#include "lockstep/setup/as_in_file.hpp"

#include "lockstep/core/text.hpp"
#include "lockstep/data/table_cell.hpp"

namespace lockstep {

Diagnosis as_in_file(Diagnosis found, const Dataset& data, const RunSetup& setup) {
  if (found.sample_ids.empty()) return found;
  found.place = data.source().place_of(found.sample_ids.front());
  if (found.tensor == default_target_name) {
    found.bad_value = (found.bad_value * data.encoding().target_scale) + data.encoding().target_offset;
    return found;
  }
  for (const size_t field : inputs_to_normalize(data.spec())) {
    const std::optional<Normalization>& scales = setup.options.data.normalize;
    if (!scales || found.tensor != data.spec().fields[field].name) continue;
    const TensorType& input = data.spec().fields[field].type;
    const auto channel = static_cast<size_t>(found.element * input.shape.front() / input.elements());
    found.bad_value =
        (found.bad_value * scales->std[channel % scales->std.size()]) + scales->mean[channel % scales->mean.size()];
  }
  if (const std::optional<TableCell> cell = cell_behind(data.encoding(), found.element, found.bad_value)) {
    found.place += ", column " + quote(cell->column);
    found.bad_value = cell->value;
  }
  return found;
}

}  // namespace lockstep
