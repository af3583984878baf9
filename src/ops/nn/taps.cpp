#include "ops/nn/taps.hpp"

#include <algorithm>

namespace lockstep::ops {
namespace {

/// Taps as matrices of [most taps, positions]. A position that has fewer repeats its last, without weight.
struct TapMatrices {
  explicit TapMatrices(const Taps& taps) : positions(std::ssize(taps)) {
    for (const std::vector<Tap>& own : taps) most = std::max<int64_t>(most, std::ssize(own));
    for (int64_t tap = 0; tap < most; ++tap) {
      for (const std::vector<Tap>& own : taps) {
        const Tap entry = tap < std::ssize(own) ? own[tap] : Tap{.source = own.back().source, .weight = 0};
        sources.push_back(static_cast<int32_t>(entry.source));
        weights.push_back(entry.weight);
      }
    }
  }

  int64_t positions;
  int64_t most = 0;
  std::vector<int32_t> sources;
  std::vector<float> weights;
};

/// A shape that broadcasts `sizes` from `dim` of x on.
Shape shape_along(Tensor x, int dim, Shape sizes) {
  sizes.resize(sizes.size() + x.dim() - x.axis(dim) - 1, 1);
  return sizes;
}

}  // namespace

Tensor take_along(Tensor x, int dim, const std::vector<int32_t>& indices) {
  return index_select(x, dim, constant(x.graph(), {std::ssize(indices)}, indices));
}

Tensor constant_along(Tensor x, int dim, const std::vector<float>& values) {
  return constant(x.graph(), shape_along(x, dim, {std::ssize(values)}), values);
}

Tensor sum_taps(Tensor x, int dim, const Taps& taps) {
  const TapMatrices table(taps);
  const Shape shape{table.most, table.positions};
  const Tensor values = index_select(x, dim, constant(x.graph(), shape, table.sources));
  return sum(values * constant(x.graph(), shape_along(x, dim, shape), table.weights), {static_cast<int>(x.axis(dim))});
}

Tensor argmax_taps(Tensor x, int dim, const Taps& taps) {
  const TapMatrices table(taps);
  const Tensor sources = constant(x.graph(), {table.most, table.positions}, table.sources);
  const Tensor best = argmax(index_select(x, dim, sources), static_cast<int>(x.axis(dim)));
  const Tensor positions = reshape(arange(x.graph(), table.positions), shape_along(x, dim, {table.positions}));
  return index_select(reshape(sources, {-1}), 0, (best * table.positions) + positions);
}

}  // namespace lockstep::ops
