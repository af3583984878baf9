#include "lockstep/graph/op.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep {

InputGradients Op::gradient(Graph& /*graph*/, const GradientRequest& /*request*/) const {
  fail(ExitCode::bug, "a bug in lockstep: the op {} has no gradient", kind());
}

}  // namespace lockstep
