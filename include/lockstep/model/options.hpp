#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "lockstep/core/config.hpp"
#include "lockstep/model/adapter.hpp"
#include "lockstep/model/layer.hpp"

namespace lockstep {

/// The config's `model` section: all that is known of the model before its data is open.
struct ModelOptions {
  std::string type;  ///< For messages.
  std::vector<Layer> layers;
  /// The inputs that it reads as ids, such as tokens, and not as numbers. "input" stands for a lone one of any name.
  std::set<std::string> id_inputs;
  std::optional<int64_t> vocab_size;  ///< If the config fixes it,
  std::optional<int64_t> outputs;     ///< and likewise the head's width.
  std::string required_loss;          ///< Empty if any will do.
  Adapter adapter;
  std::optional<std::filesystem::path> init_from;
};

/// Sizes that came from an `init_from` folder are looked up in `run_dir` once that folder is gone.
ModelOptions read_model_options(const Section& model, const std::filesystem::path& run_dir = {});

}  // namespace lockstep
