#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/model/adapter.hpp"

namespace lockstep {

class ModelBuilder;

/// Adds a model's forward pass to a graph, and returns its output. It is called for each pass and batch size, and must
/// declare the same tensors in the same order every time.
using GraphBuilder = std::function<ValueId(ModelBuilder&)>;

/// The config's `model` section: all that is known of the model before its data is open.
struct ModelOptions {
  std::string type;  ///< For messages.
  GraphBuilder forward;
  /// The inputs that it reads as ids, such as tokens, and not as numbers. "input" stands for a lone one of any name.
  std::set<std::string> id_inputs;
  std::optional<int64_t> vocab_size;  ///< If the config fixes it,
  std::optional<int64_t> outputs;     ///< and likewise the head's width.
  std::string required_loss;          ///< Empty if any will do.
  Adapter adapter;
  std::optional<std::filesystem::path> init_from;
};

/// Sizes that came from an `init_from` folder are looked up in `run_dir` once that folder is gone. `input_names` are
/// the data's, if the config gives any.
ModelOptions read_model_options(const Section& model, const std::filesystem::path& run_dir = {},
                                const std::vector<std::string>& input_names = {});

}  // namespace lockstep
