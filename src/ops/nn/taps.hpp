#pragma once

// Functions along one axis, whose sources are known when the graph is built.

#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// `index_select` with constant indices.
Tensor take_along(Tensor x, int dim, const std::vector<int32_t>& indices);

/// A constant that broadcasts along `dim` of x.
Tensor constant_along(Tensor x, int dim, const std::vector<float>& values);

struct Tap {
  int64_t source = 0;
  float weight = 1;
};

/// For each position of a result, at least one place that it reads.
using Taps = std::vector<std::vector<Tap>>;

/// At each position, the weighted sum of its taps.
Tensor sum_taps(Tensor x, int dim, const Taps& taps);

/// At each position, the source of the first of its largest taps, as i32.
Tensor argmax_taps(Tensor x, int dim, const Taps& taps);

}  // namespace lockstep::ops
