#include "lockstep/ops/interpolate.hpp"

#include <algorithm>
#include <vector>

namespace lockstep::ops {
namespace {

/// The distance in the input between two outputs. It is a float, as in PyTorch, so that positions round alike.
float source_step(int64_t from, const Resampling& to) {
  return to.scale_factor ? static_cast<float>(1 / *to.scale_factor)
                         : static_cast<float>(from) / static_cast<float>(to.size);
}

int32_t index_below(float position, int64_t size) {
  return static_cast<int32_t>(std::min(static_cast<int64_t>(position), size - 1));
}

Tensor take_along(Tensor x, int dim, const std::vector<int32_t>& indices) {
  return index_select(x, dim, constant(x.graph(), {std::ssize(indices)}, indices));
}

Tensor repeat_interleave(Tensor x, int dim, int64_t repeats) {
  const size_t axis = x.axis(dim);
  Shape before = x.shape();
  const int64_t inner = element_count(Shape(before.begin() + static_cast<ptrdiff_t>(axis) + 1, before.end()));
  const int64_t outer = x.numel() / inner;
  before[axis] *= repeats;
  return reshape(expand(reshape(x, {outer, 1, inner}), {outer, repeats, inner}), before);
}

}  // namespace

Tensor interpolate_nearest(Tensor x, int dim, const Resampling& to) {
  const int64_t from = x.size(dim);
  const float step = source_step(from, to);
  const int64_t repeats = to.size / from;
  bool repeats_evenly = repeats * from == to.size;
  std::vector<int32_t> sources(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    sources[place] = index_below(static_cast<float>(place) * step, from);
    repeats_evenly = repeats_evenly && sources[place] == place / repeats;
  }
  // A broadcast and its gradient, a sum, are faster than a gather and a scatter.
  if (repeats_evenly) return repeats == 1 ? x : repeat_interleave(x, dim, repeats);
  return take_along(x, dim, sources);
}

Tensor interpolate_linear(Tensor x, int dim, const Resampling& to, bool align_corners) {
  const int64_t from = x.size(dim);
  if (to.size == from) return x;
  const float corner_step = to.size > 1 ? static_cast<float>(from - 1) / static_cast<float>(to.size - 1) : 0;
  const float step = source_step(from, to);
  std::vector<int32_t> lower(to.size);
  std::vector<int32_t> upper(to.size);
  std::vector<float> upper_weights(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    const auto index = static_cast<float>(place);
    const float position = align_corners ? index * corner_step : std::max(((index + 0.5F) * step) - 0.5F, 0.0F);
    lower[place] = index_below(position, from);
    upper[place] = index_below(static_cast<float>(lower[place] + 1), from);
    upper_weights[place] = std::min(position - static_cast<float>(lower[place]), 1.0F);
  }
  Shape along(x.dim() - x.axis(dim), 1);
  along.front() = to.size;
  const Tensor weights = constant(x.graph(), along, upper_weights);
  const Tensor below = take_along(x, dim, lower) * (1 - weights);
  return below + (take_along(x, dim, upper) * weights);
}

}  // namespace lockstep::ops
