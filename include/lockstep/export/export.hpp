#pragma once

#include <filesystem>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// Collective: writes model.safetensors, config.json and the data's encoding into `folder`, for PyTorch, transformers
/// and timm. It replaces an earlier export, and refuses to overwrite anything else.
void export_run(const Environment& environment, const RunChoice& choice, const std::filesystem::path& folder);

}  // namespace lockstep
