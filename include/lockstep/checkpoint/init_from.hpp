#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/host_tensor.hpp"

namespace lockstep {

/// Tensor names.
struct InitReport {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  ///< In the model alone, so they keep their values.
  std::vector<std::string> unused;   ///< In the file alone.
};

/// Overwrites each of `model` that has a namesake in the safetensors `file`. Refuses, and changes nothing, if a shape
/// differs, a value is not finite, or no name matches.
InitReport init_from(const std::filesystem::path& file, std::span<HostTensor> model);

/// A warning if anything is missing or unused.
Notice describe(const InitReport& report, const std::filesystem::path& file);

}  // namespace lockstep
