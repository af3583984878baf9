#include "lockstep/objective/objective.hpp"

#include "lockstep/data/encoding.hpp"

namespace lockstep {

bool Objective::metrics_read_outputs() const { return output_metrics({}) != nullptr; }

}  // namespace lockstep
