#pragma once

#include "lockstep/ops/composite.hpp"

namespace lockstep::ops {

/// (x, a source, an index as `ScatterAdd` takes it) → x, with the source's elements at those places along `axis`. The
/// source may be a scalar, and the last write wins. It is one op because its parts sort the whole axis, which would
/// hide that `x[arange(batch), labels] = 1` keeps each sample to itself.
struct Overwrite : NamedOp<Overwrite, Composite> {
  static constexpr std::string_view name = "overwrite";
  explicit Overwrite(size_t along) : axis(along) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;

  size_t axis;
};

}  // namespace lockstep::ops
