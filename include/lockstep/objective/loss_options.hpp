#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/core/config.hpp"
#include "lockstep/data/targets.hpp"
#include "lockstep/objective/objective.hpp"

namespace lockstep {

/// What an objective is fitted to.
struct ModelOutline {
  const Graph* graph = nullptr;  ///< The forward pass.
  LossInputs values;
  std::span<const int64_t> class_counts;  ///< In the training data.
  std::string loss_output;                ///< Which output is a model's own loss. Empty for `loss`, or else the first.

  /// One sample's.
  Shape output_shape() const;
  Shape target_shape() const;
};

/// The config's "loss", before any data is open.
struct LossOptions {
  std::string type;
  TargetRequest targets;
  /// Refuses a model that the loss does not suit.
  std::function<std::shared_ptr<const Objective>(const ModelOutline&)> fit;
  /// If set, it says where the loss will not treat the training data as the config seems to mean.
  std::function<std::optional<std::string>(const Dataset&)> warning_about;
};

/// `required` is the loss that the model must have, or empty if it is the user's choice.
LossOptions read_loss(const Section& section, std::string_view required = {});

}  // namespace lockstep
