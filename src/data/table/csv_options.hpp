#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

enum class MissingPolicy { error, drop, impute };

/// What is not given is taken from the file.
struct CsvOptions {
  std::filesystem::path path;
  std::optional<std::string> label;
  std::vector<std::string> ignore;
  std::vector<std::string> categorical;
  MissingPolicy missing = MissingPolicy::error;
  std::vector<std::string> missing_values;  ///< In place of the usual ones, if there are any.
  std::optional<char> delimiter;
  std::optional<char> decimal;
  bool header = true;
  bool case_sensitive = false;
  /// A column holds free text. So `""` alone in a line is a row, and a last row that says "Average" is one too.
  bool has_texts = false;
  /// A run of edition 1 takes every opening quote for quoting, and NA for a missing value in every column.
  bool first_edition = false;
};

}  // namespace lockstep
