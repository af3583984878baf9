#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/comm/world.hpp"
#include "lockstep/data/outline.hpp"

namespace lockstep {

struct StarterRequest {
  OutlineRequest data;
  std::filesystem::path out;
  std::optional<std::filesystem::path> from;  ///< An exported or a Hugging Face model, in place of a small new one.
  bool overwrite = false;
};

/// Collective: writes a config that trains on the data as it is, or refuses. Returns what to tell the user.
std::string write_starter(World& world, StarterRequest request);

}  // namespace lockstep
