#pragma once

// How a kind of model appears in the files of its original library: its tensors' names, and the keys of its
// config.json.

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/core/json.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

class Model;

struct ExportedModel {
  const Model& model;
  const Json& config;    ///< The keys that every export's config.json has.
  const Json& original;  ///< The config.json of `model.init_from`. Empty if there was none.
  std::optional<int32_t> bos_token_id;
  std::optional<int32_t> eos_token_id;
};

/// Each function may be null. Those that read a config throw `Json::exception` for a value of a wrong type.
struct Adapter {
  /// What some files put before the tensors' names and others do not. Patterns may leave it out too.
  std::vector<std::string> optional_prefixes;
  /// Whether a file's tensor is a buffer that the model does without, so that it is not reported as unused.
  std::function<bool(const LazyTensor&)> ignores_on_load;
  /// Endings of the tensors' names, each with the one that older files have in its place.
  std::vector<std::pair<std::string, std::string>> old_suffixes;
  /// A `state_dict` has a tied tensor under each of its names. Hugging Face's files have it once.
  bool saves_tied_copies = true;
  /// It is a ...ForSequenceClassification of transformers, and its last layer is the head.
  bool classifies_sequences = false;

  /// See `check_pretrained`.
  std::vector<std::string> (*check)(const Json& model, const Json& config) = nullptr;
  /// The keys that the library reads from an export's config.json.
  Json (*library_config)(const ExportedModel&) = nullptr;
  /// A line to append to a message, if the library will not predict as the run does with that config.json.
  std::string (*export_caveat)(const Json& config) = nullptr;
};

/// Compares a resolved `model` section with the config.json of its pretrained weights, whose shapes do not show all.
/// Refuses what the model cannot compute, and returns a sentence for each key in which the user chose otherwise.
std::vector<std::string> check_pretrained(const Adapter& adapter, const Json& model, const Json& config);

/// The `crop_pct` by which timm resizes images as a run does. `config` is an export's.
double crop_pct_of(const Json& config);

}  // namespace lockstep
