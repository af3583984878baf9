#pragma once

#include <string>

#include "lockstep/core/error.hpp"

namespace lockstep {

ExitCode run_replay(const std::string& incident);

}  // namespace lockstep
