#pragma once

// Sorting is stable, and a NaN is the largest value.

#include <optional>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// i32. With a `count`, only so many of the first, as in `topk`.
Tensor argsort(Tensor x, int dim, bool descending = false, std::optional<int64_t> count = std::nullopt);

/// i32: for each of `values`, how many along the last axis of `sorted` are below it, or with `right`, not above it.
/// `sorted` has one axis, or the other axes of `values`.
Tensor searchsorted(Tensor sorted, Tensor values, bool right = false);

}  // namespace lockstep::ops
