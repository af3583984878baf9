#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/init/starter.hpp"

namespace lockstep {

struct Starter {
  std::string finding;  ///< Such as "a table of 344 rows".
  std::string config;
  std::string use;  ///< The command to try after training, with RUN for the run's folder.
  std::vector<std::string> remarks;
};

/// `folder` is the config's, which its paths are relative to.
Starter make_starter(const DataOutline& outline, const StarterRequest& request, const std::filesystem::path& folder,
                     bool holds_out);

}  // namespace lockstep
