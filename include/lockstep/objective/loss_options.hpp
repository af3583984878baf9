#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/data/targets.hpp"
#include "lockstep/objective/objective.hpp"

namespace lockstep {

/// What an objective is fitted to.
struct ModelOutline {
  const Graph* graph = nullptr;  ///< The forward pass.
  LossInputs values;
  std::span<const int64_t> class_counts;  ///< In the training data.
  std::string loss_output;                ///< Which output is a model's own loss. Empty for the usual one.
  BuildForward build;                     ///< The forward pass at other sizes, for use while fitting.

  /// One sample's.
  Shape output_shape() const;
  Shape target_shape() const;
};

/// The config's "loss", before any data is open.
struct LossOptions {
  std::string type;
  bool is_default = false;  ///< The config has no "loss".
  TargetRequest targets;
  /// Refuses a model that the loss does not suit.
  std::function<std::shared_ptr<const Objective>(const ModelOutline&)> fit;
  /// If set, it says where the loss will not treat the training data as the config seems to mean.
  std::function<std::optional<std::string>(const Dataset&)> warning_about;
};

/// Of a model's outputs: the one named `loss`, or the only scalar, as in `return logits, loss`, or else the first.
const NamedValue& usual_loss(const Graph& graph, const std::vector<NamedValue>& outputs);
/// The loss that a model returns. `labels` is what its forward takes them as, if it does.
LossOptions own_loss(std::optional<DType> labels);

/// `required` is the loss that the model must have, or empty if it is the user's choice.
LossOptions read_loss(const Section& section, std::string_view required = {});

}  // namespace lockstep
