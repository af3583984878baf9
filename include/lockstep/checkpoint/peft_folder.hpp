#pragma once

// A folder as PEFT's `save_pretrained` writes it. It holds an adapter, and names the model that this is for.

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "lockstep/core/json.hpp"

namespace lockstep {

class PeftFolder {
 public:
  static constexpr const char* config_name = "adapter_config.json";
  static constexpr const char* weights_name = "adapter_model.safetensors";
  /// In lockstep's own exports: what another export has in config.json. PEFT warns of keys that it does not know.
  static constexpr const char* description_name = "lockstep.json";

  /// `source` is the folder, or its weights file. None if it is something else.
  static std::optional<PeftFolder> find(const std::filesystem::path& source);

  /// A model's tensor as PEFT's file names it, and back.
  static std::string name_in_file(const std::string& name);
  static std::string name_in_model(std::string name);

  /// What `base_model_name_or_path` is for the model in `source`: its hub name if it lies in Hugging Face's cache.
  static std::string name_of_base(const std::filesystem::path& source);

  const std::filesystem::path& path() const { return path_; }
  Json config() const;
  /// Refuses if it is not there.
  std::filesystem::path weights() const;
  /// The base model's folder, on this disk or in Hugging Face's cache. Refuses if it is not there.
  std::filesystem::path base() const;

 private:
  explicit PeftFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace lockstep
