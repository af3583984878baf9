#pragma once

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

enum class Optimizer { sgd, adam, adamw };

struct UpdateRule {
  Optimizer optimizer = Optimizer::sgd;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;

  /// How many flat buffers of state it keeps.
  size_t moments() const {
    if (optimizer != Optimizer::sgd) return 2;
    return momentum != 0 ? 1 : 0;
  }
};

/// (`StepState`, flat gradients [n], flat weights [n], each moment [n]) → (`UpdateEffect`, then in place the weights
/// and each moment)
///
/// Unless the state's outcome is `applied`, it changes nothing and the effect is all 0. Otherwise it follows PyTorch,
/// with g = gradient·gradient_scale, to which sgd and adam add weight_decay·w:
///   sgd    m = momentum·m + g;  w −= lr·(nesterov ? g + momentum·m : m)
///   adam   m = β₁m + (1 − β₁)g;  v = β₂v + (1 − β₂)g²
///          w −= lr / first_correction · m / (√v / √second_correction + eps)
///   adamw  w *= 1 − lr·weight_decay, then as adam
struct Update : NamedOp<Update> {
  static constexpr std::string_view name = "update";
  explicit Update(const UpdateRule& attributes) : rule(attributes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override {
    return output == 0 ? std::nullopt : std::optional(output + 1);
  }

  UpdateRule rule;
};

}  // namespace lockstep::ops
