#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "aten/call.hpp"
#include "lockstep/ops/random.hpp"

namespace lockstep::aten {

/// For a tensor whose samples lie `stride` elements apart, or with 0 outermost.
ops::RandomSource random_source(Call& call, int64_t stride = 0);

/// For the call's first result. If that has no batch axis, all samples of a step share the numbers.
ops::RandomSource result_source(Call& call);
/// For a tensor of `shape`, which has the result's first `axes` axes.
ops::RandomSource result_source(Call& call, const Shape& shape, size_t axes = std::numeric_limits<size_t>::max());

}  // namespace lockstep::aten
