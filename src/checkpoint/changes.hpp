#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/checkpoint/checkpoint.hpp"

namespace lockstep {

struct Change {
  std::string key;  ///< Its full dotted name.
  std::string before;
  std::string after;
  bool allowed = true;  ///< On a resume.
};

/// Key by key. Where the run folder and the data lie is no change: data is compared by its fingerprint.
std::vector<Change> changes_between(const RunIdentity& saved, const RunIdentity& now);

/// The `model.init_from` of a resolved config.
std::optional<std::filesystem::path> init_from_in(const std::string& config);

}  // namespace lockstep
