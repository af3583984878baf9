#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (`StepState`, changes [n], weights [n]) → the weights in place
///
/// If the state's outcome is `applied`, adds each change to its weight, in fp32. That gives the bits that the rank
/// which made the changes has. Otherwise they are still gradients, and nothing is done.
struct AddChanges : NamedOp<AddChanges> {
  static constexpr std::string_view name = "add_changes";
  static constexpr size_t changes_input = 1;
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 2; }
};

}  // namespace lockstep::ops
