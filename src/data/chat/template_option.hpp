#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/data/open_data.hpp"

namespace lockstep::chat {

/// The keys `chat_template` and `chat_template_kwargs`.
struct TemplateOption {
  std::string section = "data.train";
  std::optional<std::filesystem::path> path;  ///< A Jinja file, or a model's folder or hub name.
  Json arguments = Json::object();
  bool is_overridden = false;

  static TemplateOption read(const Section& source);

  /// For a new run. Its checkpoints and exports then have the template, whatever becomes of `path`.
  void store_in(NamedFiles& files, const std::string& date) const;
  /// Refuses keys that say something else than what the model is trained with.
  void check_agrees_with(const NamedFiles& files, const SourceRequest& request) const;
};

}  // namespace lockstep::chat
