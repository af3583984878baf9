#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/ops/tensor.hpp"
#include "model/builder.hpp"

namespace lockstep {

class LayerContext;

/// Adds a layer's ops to the context's graph, given its first input, and returns its output.
struct LayerBuilder : std::function<ValueId(LayerContext&, ValueId)> {
  using function::function;

  bool reads_ids = false;          ///< Its input is ids, such as tokens, and not numbers.
  bool scores_ids = false;         ///< It may be tied to a layer that reads ids, to score them again.
  std::optional<int64_t> outputs;  ///< How many scores it would give as the head, if the config says.
};

struct Layer {
  std::string name;  ///< Its tensors are `<name>.weight` and so on. A layer that is listed twice has them once.
  std::string type;
  std::string key;  ///< Where the config has it: `model.layers[3]`.
  LayerBuilder build;
  std::vector<std::string> inputs;     ///< Names of earlier layers or of the data. None means the layer before it.
  std::optional<std::string> tied_to;  ///< An earlier layer, whose tensors it shares.
  bool mixes_tokens = false;           ///< As in `LayerType`.
};

/// One layer's view of the model that is being built.
class LayerContext {
 public:
  LayerContext(ModelBuilder& model, const Layer& layer, size_t index, std::vector<ValueId> inputs)
      : model_(model), layer_(layer), index_(index), inputs_(std::move(inputs)) {}

  ModelBuilder& model() const { return model_; }
  Graph& graph() const { return model_.graph(); }
  const DataFacts& data() const { return model_.data(); }
  Pass pass() const { return model_.pass(); }
  int64_t batch() const { return model_.batch(); }
  const std::string& name() const { return layer_.name; }
  /// Its place in the list, which keys its random numbers.
  size_t index() const { return index_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  ops::Tensor tensor(ValueId value) const { return {graph(), value}; }

  /// Declares one of the layer's tensors, whose `name` is given without the layer's, or finds the one that it shares.
  /// Returns its index among the model's.
  size_t declare(Parameter tensor) const;
  ValueId parameter(Parameter tensor) const { return model_.value_of(declare(std::move(tensor))); }
  /// The shape of the weight that the layer is tied to, if it is.
  std::optional<Shape> tied_weight() const;

  /// `x` under another shape. It adds no op if `x` has that shape.
  ValueId reshape(ValueId x, const Shape& shape) const;

 private:
  std::optional<size_t> tied_tensor(const std::string& name) const;

  ModelBuilder& model_;
  const Layer& layer_;
  size_t index_;
  std::vector<ValueId> inputs_;
};

/// Runs the layers in order, and returns the last one's output.
ValueId run_layers(ModelBuilder& model, std::span<const Layer> layers);

}  // namespace lockstep
