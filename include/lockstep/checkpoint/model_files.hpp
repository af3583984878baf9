#pragma once

// The small files that say what a model's weights are for.

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace lockstep {

struct ModelFiles {
  /// config.json, as a JSON object. A checkpoint's is made from its state, with the keys that its export would have.
  std::string config = "{}";
  /// columns.json, nodes.txt and preprocessor_config.json, if they are there.
  std::map<std::string, std::string> others;
};

/// Those in the folder `weights`, or beside that file. For a run's copy of its initial weights, the original's.
ModelFiles read_model_files(const std::filesystem::path& weights);

/// As one JSON object, and back.
std::string to_text(const ModelFiles& files);
ModelFiles model_files_from(const std::string& text, const std::string& origin);

/// The run's copy of its initial weights, if it has one.
std::optional<std::filesystem::path> copy_of_initial_weights(const std::filesystem::path& run);

/// A run's copy of the archive of its exported model.
inline constexpr const char* archive_copy_name = "exported.copy.pt2";

/// Gives `folder` a hard link to the run's archive, so that it can be used wherever it is copied to. It does nothing
/// where there is no archive, or the file system has no such links.
void link_archive_copy(const std::filesystem::path& run, const std::filesystem::path& folder);

}  // namespace lockstep
