#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/model/parameter.hpp"
#include "lockstep/optimizer/optimizer.hpp"

namespace lockstep {

/// Tensors that share an optimizer and its options, as one of PyTorch's `param_groups`.
struct ParameterGroup {
  std::string key;                  ///< In the config: "optimizer.groups[0]".
  std::vector<std::string> params;  ///< Globs.
  std::string type;
  double lr = 0;
  bool inherits_lr = false;
  Optimizer optimizer;
  std::string loss;   ///< As in a `LossRule`.
  int64_t every = 1;  ///< It updates at the steps that are multiples of this.
};

struct OptimizerOptions {
  /// Those of `optimizer.groups`, and last the outer optimizer, which takes all other tensors.
  std::vector<ParameterGroup> groups;
  TensorRules tensors;
  std::optional<double> ema_decay;

  /// The rate that the schedule, the guards and the logs speak of: `optimizer.lr` or, if that is 0, the groups'
  /// highest.
  double lr() const;
  /// A group's rate at any step is this times the schedule's.
  double lr_scale(const ParameterGroup& group) const;
  /// The first that selects it.
  const ParameterGroup& group_of(const Parameter& parameter) const;
};

OptimizerOptions read_optimizer_options(const Section& optimizer);

/// Refuses a glob that gives its group nothing, and a tensor that its optimizer cannot update.
void check_groups(const OptimizerOptions& options, std::span<const Parameter> parameters);

}  // namespace lockstep
