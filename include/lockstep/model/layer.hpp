#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/graph/op.hpp"

namespace lockstep {

class LayerContext;

/// Adds a layer's ops to the context's graph, given its first input, and returns its output.
struct LayerBuilder : std::function<ValueId(LayerContext&, ValueId)> {
  using function::function;

  bool reads_ids = false;          ///< Its input is ids, such as tokens, and not numbers.
  std::optional<int64_t> outputs;  ///< How many scores it would give as the head, if the config says.
};

/// What a layer's `inputs` call the data.
inline constexpr const char* data_input_name = "input";

struct Layer {
  std::string name;  ///< Its tensors are `<name>.weight` and so on. A layer that is listed twice has them once.
  std::string type;
  std::string key;  ///< Where the config has it: `model.layers[3]`.
  LayerBuilder build;
  std::vector<std::string> inputs;     ///< Names of earlier layers. None means the layer before it.
  std::optional<std::string> tied_to;  ///< An earlier layer, whose tensors it shares.
};

}  // namespace lockstep
