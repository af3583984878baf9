#pragma once

#include <string>
#include <vector>

#include "lockstep/core/error.hpp"

namespace lockstep {

struct EvalArguments {
  std::string run;
  std::vector<std::string> overrides;
};

ExitCode run_eval(const EvalArguments& arguments);

}  // namespace lockstep
