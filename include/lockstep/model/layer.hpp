#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep {

class LayerContext;

/// Adds a layer's ops to the context's graph, given its input, and returns its output.
using LayerBuilder = std::function<ValueId(LayerContext&, ValueId)>;

struct Layer {
  std::string name;  ///< Its tensors are `<name>.weight` and so on.
  std::string type;
  std::string key;  ///< Where the config has it: `model.layers[3]`.
  LayerBuilder build;
};

struct ModelOptions {
  std::vector<Layer> layers;
  std::optional<std::filesystem::path> init_from;
};

ModelOptions read_model_options(const Section& model);

}  // namespace lockstep
