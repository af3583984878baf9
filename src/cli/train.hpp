#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"

namespace lockstep {

struct TrainArguments {
  std::string config;
  std::vector<std::string> overrides;
  std::optional<std::string> run_dir;
  bool fresh = false;
  std::vector<std::string> drills;
};

ExitCode run_train(const TrainArguments& arguments);

}  // namespace lockstep
