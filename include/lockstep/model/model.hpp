#pragma once

#include <string>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/model/layer.hpp"
#include "lockstep/model/loss.hpp"

namespace lockstep {

struct Parameter {
  std::string name;
  std::string layer;
  Shape shape;
  int64_t fan_in = 1;
};

/// A layer whose units can switch off or saturate.
struct Activation {
  std::string layer;
  std::string type;
  ValueId input = 0;
};

enum class Pass {
  predict,   ///< The layers, without dropout.
  evaluate,  ///< Those and the loss.
  train,     ///< The layers with dropout, the loss, and the gradients.
};

/// The model as ops, for one batch size.
struct ModelGraph {
  Graph graph;
  ValueId inputs = 0;
  ValueId targets = 0;
  ValueId keys = 0;                 ///< Each sample's random key.
  std::vector<ValueId> parameters;  ///< In the order of `Model::parameters`.
  std::vector<Activation> activations;
  ValueId output = 0;
  ValueId loss_terms = 0;
  std::vector<ValueId> gradients;  ///< Of the summed loss, for each parameter.
};

/// Layers and a loss, fitted to the shape of the data.
class Model {
 public:
  /// `input` and `target` are one sample's. Refuses layers that do not fit them or each other, and names the layer.
  Model(std::vector<Layer> layers, Loss loss, TensorType input, TensorType target);

  ModelGraph build(int64_t batch, Pass pass) const;

  const Loss& loss() const { return loss_; }
  const TensorType& input() const { return input_; }
  const TensorType& target() const { return target_; }
  /// One sample's.
  const Shape& output_shape() const { return output_shape_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  int64_t parameter_count() const;

  /// Distributed as in PyTorch. A tensor's values depend on the seed, its name and its shape alone.
  std::vector<HostTensor> initial_weights(uint64_t seed) const;

 private:
  ModelGraph build(int64_t batch, Pass pass, std::vector<Parameter>& parameters) const;

  std::vector<Layer> layers_;
  Loss loss_;
  TensorType input_;
  TensorType target_;
  Shape output_shape_;
  std::vector<Parameter> parameters_;
};

}  // namespace lockstep
