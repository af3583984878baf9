#include "lockstep/objective/objective.hpp"

#include "lockstep/data/encoding.hpp"
#include "objective/batch/batch_trace.hpp"

namespace lockstep {

std::optional<Interaction> interaction_in_output(const BuildForward& build, bool training) {
  return batch::BatchTrace(build, training, &LossInputs::output).interaction();
}

bool Objective::metrics_read_outputs() const { return output_metrics({}) != nullptr; }

}  // namespace lockstep
