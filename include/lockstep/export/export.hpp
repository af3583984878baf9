#pragma once

#include <filesystem>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

struct ExportRequest {
  std::filesystem::path folder;
  bool adapter = false;  ///< For a LoRA run: PEFT's files, in place of the merged model.
};

/// Collective: writes model.safetensors, config.json and the data's encoding into the folder, for PyTorch, transformers
/// and timm. It replaces an earlier export, and refuses to overwrite anything else.
void export_run(const Environment& environment, const RunChoice& choice, const ExportRequest& request);

}  // namespace lockstep
