#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

/// Where a tensor's first rows, or its columns, are in the file.
struct Indices {
  std::vector<int64_t> in_file;  ///< -1 for one that the file lacks.
  int64_t named = 0;             ///< How many of the file's have names. Further rows keep their places.
};

/// For a tensor that the file has in another order. A new row keeps its values, and a new column is 0.
struct Places {
  std::optional<Indices> rows;
  std::optional<Indices> columns;
  bool negated = false;
};

/// What `init_from` must know of a model, by tensor names.
struct InitRules {
  /// These start afresh if the file's differ in their first axis alone.
  std::vector<std::string> head;
  /// The further names of tied tensors.
  std::map<std::string, std::vector<std::string>> aliases;
  std::map<std::string, Places> places;
  /// These need not be finite, as a mask for attention is not.
  std::vector<std::string> masks;
  /// These get an `origin` if they are the file's, unchanged.
  std::set<std::string> stored_once;
  /// Names match with or without these.
  std::vector<std::string> optional_prefixes;
  /// Picks the file's tensors that are not reported as unused. May be empty.
  std::function<bool(const LazyTensor&)> ignores;
};

/// Tensor names.
struct InitReport {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  ///< In the model alone, so they keep their values.
  std::vector<std::string> unused;   ///< In the file alone.
  std::vector<std::string> resized;  ///< Of another size or for other names, each with why. They keep their values.
};

/// Replaces each of `model` that has a namesake in `source`, which is a safetensors file or a Hugging Face folder.
/// Refuses, and changes nothing, if a shape differs, a value is not finite, or no name matches.
InitReport init_from(const std::filesystem::path& source, StateDict& model, const InitRules& rules = {});

/// In quotes, and only the first few.
std::string list_names(std::span<const std::string> names);

/// A warning if anything is missing or unused.
Notice describe(const InitReport& report, const std::filesystem::path& source);

}  // namespace lockstep
