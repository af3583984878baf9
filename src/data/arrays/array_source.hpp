#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "data/arrays/array.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

struct ArrayFiles {
  std::string key;  ///< Of the config's section, for messages.
  /// By name, and so in the same order however the config lists them.
  std::map<std::string, std::filesystem::path> inputs;
  std::optional<std::filesystem::path> labels;
};

/// A sample is the same row of each file. A prediction opens no labels. Inputs that are bytes become 0 to 1, unless
/// they are ids.
SourceOpener pair_arrays(ArrayFiles files, Array (*open_file)(const std::filesystem::path&));

}  // namespace lockstep
