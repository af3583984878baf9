#pragma once

#include <string>

#include "guard/state.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep::guard {

/// For a `tensor` of the optimizer's state that is not finite. Its weights may look sound, but never move again.
GuardEvents answer_bad_optimizer_state(const Run& run, const std::string& tensor);

}  // namespace lockstep::guard
