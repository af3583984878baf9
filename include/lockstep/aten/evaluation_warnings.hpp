#pragma once

#include <string>
#include <vector>

#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

/// Where `Mode::evaluation` has to guess whether `eval()` would draw a random mask.
std::vector<std::string> evaluation_warnings(const pt2::Program& training);

}  // namespace lockstep::aten
