#include "lockstep/core/events.hpp"

#include <array>

namespace lockstep {

const char* name_of(GuardKind kind) {
  return std::array{"nonfinite", "spike", "stall", "replicas", "audit"}.at(static_cast<size_t>(kind));
}

const char* name_of(GuardAction action) {
  return std::array{"warn", "skip", "rollback", "stop"}.at(static_cast<size_t>(action));
}

const char* name_of(RunStatus status) {
  return std::array{"done", "stopped", "preempted", "failed"}.at(static_cast<size_t>(status));
}

const char* name_of(Verdict verdict) {
  return std::array{"undecided", "improving", "converged", "overfitting", "stalled", "diverged"}.at(
      static_cast<size_t>(verdict));
}

}  // namespace lockstep
