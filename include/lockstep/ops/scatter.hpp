#pragma once

#include <optional>

#include "lockstep/ops/composite.hpp"
#include "lockstep/ops/indexing.hpp"

namespace lockstep::ops {

/// (x, a source, an index as `ScatterAdd` takes it) → x, with the source's elements at those places along `axis`.
/// Without a reduction the last write wins, and the source may be a scalar. It is one op because its parts sort and
/// check the whole axis, which would hide that `x[arange(batch), labels] = 1` keeps each sample to itself.
struct Scatter : NamedOp<Scatter, Composite> {
  static constexpr std::string_view name = "scatter";
  explicit Scatter(size_t along, std::optional<ScatterReduction> joined_by = std::nullopt)
      : axis(along), reduction(joined_by) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;

  size_t axis;
  std::optional<ScatterReduction> reduction;
};

}  // namespace lockstep::ops
