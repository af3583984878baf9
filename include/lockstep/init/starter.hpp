#pragma once

#include <filesystem>
#include <string>

#include "lockstep/comm/world.hpp"
#include "lockstep/data/outline.hpp"

namespace lockstep {

struct StarterRequest {
  OutlineRequest data;
  std::filesystem::path out;
  bool overwrite = false;
};

/// Collective: writes a config that trains on the data as it is, or refuses. Returns what to tell the user.
std::string write_starter(World& world, const StarterRequest& request);

}  // namespace lockstep
