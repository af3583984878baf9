#pragma once

// What an optimizer says of itself. The runtime does the rest: it clips, skips steps, shards, saves and restores.

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/ops/tensor.hpp"
#include "lockstep/ops/update.hpp"

namespace lockstep {

/// One tensor's part in a step. For an elementwise optimizer, that may be a flat piece of a tensor.
struct UpdateTerms {
  ops::Tensor weight;              ///< A linear layer's is [out, in], also where files hold its transpose.
  ops::Tensor grad;                ///< The mean over the global batch, clipped.
  std::vector<ops::Tensor> state;  ///< In the order of `Optimizer::state`. A formula assigns the new values.
  ops::Tensor lr;                  ///< A scalar, after the schedule.
  ops::Tensor step;                ///< A scalar: the count of updates, with this one.
  double weight_decay = 0;         ///< 0 if the tensor is exempt.
};

/// An update in primitives. It returns what is added to the weight.
using UpdateFormula = std::function<ops::Tensor(UpdateTerms& terms)>;
/// An update that every back end has a kernel for.
using FusedUpdate = std::function<std::shared_ptr<const ops::Update>(ops::UpdateScope scope)>;

/// What an update needs to see at once, and so what ranks cannot split among them.
enum class UpdateUnit { element, tensor, matrix };

struct Optimizer {
  std::variant<UpdateFormula, FusedUpdate> update;
  /// PyTorch's names for the values that it keeps for each weight. They start at 0.
  std::vector<std::string> state;
  double weight_decay = 0;
  UpdateUnit unit = UpdateUnit::element;
  /// It has no state, and but for weight decay it leaves a weight without a gradient as it is. A large embedding is
  /// then updated only in the rows of the batch.
  bool skips_untouched_rows = false;
  /// Its state is only right together with the count of updates.
  bool counts_steps = false;

  // For the guards.
  bool adaptive = false;  ///< The size of its steps does not follow that of the gradient.
  double momentum = 0;    ///< If it is not adaptive, a steady gradient moves a weight 1 / (1 − momentum) times as far.
};

}  // namespace lockstep
