#pragma once

#include <string>

#include "lockstep/model/options.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::exported {

/// What `forward` shows that it expects in its `argument`: NaN if it looks for one, and −∞ if it is a softmax's mask.
ExpectedNonfinite expected_nonfinite(const pt2::Program& program, const std::string& argument);

}  // namespace lockstep::exported
