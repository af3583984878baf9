#include "lockstep/ops/interpolate.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "lockstep/ops/shapes.hpp"
#include "ops/nn/cubic.hpp"
#include "ops/nn/taps.hpp"

namespace lockstep::ops {
namespace {

/// The distance in the input between two outputs. It is a float, as in PyTorch, so that positions round alike.
float source_step(int64_t from, const Resampling& to, bool align_corners = false) {
  if (align_corners) return to.size > 1 ? static_cast<float>(from - 1) / static_cast<float>(to.size - 1) : 0;
  return to.scale_factor ? static_cast<float>(1 / *to.scale_factor)
                         : static_cast<float>(from) / static_cast<float>(to.size);
}

int32_t index_below(float position, int64_t size) {
  return static_cast<int32_t>(std::min(static_cast<int64_t>(position), size - 1));
}

float source_position(int64_t place, float step, bool align_corners) {
  const auto index = static_cast<float>(place);
  return align_corners ? index * step : ((index + 0.5F) * step) - 0.5F;
}

float radius_of(Filter filter) { return filter == Filter::linear ? 1 : filter == Filter::cubic ? 2 : 3; }

float weight_of(Filter filter, float distance) {
  if (distance >= radius_of(filter)) return 0;
  if (filter == Filter::linear) return 1 - distance;
  if (filter == Filter::cubic)
    return distance < 1 ? cubic_within_one(distance, -0.5F) : cubic_beyond_one(distance, -0.5F);
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); };
  return static_cast<float>(sinc(distance) * sinc(distance / radius_of(filter)));
}

}  // namespace

Tensor interpolate_nearest(Tensor x, int dim, const Resampling& to, bool exact) {
  const int64_t from = x.size(dim);
  const float step = source_step(from, to);
  const int64_t repeats = to.size / from;
  bool repeats_evenly = repeats * from == to.size;
  std::vector<int32_t> sources(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    sources[place] = index_below((static_cast<float>(place) + (exact ? 0.5F : 0.0F)) * step, from);
    repeats_evenly = repeats_evenly && sources[place] == place / repeats;
  }
  // A broadcast and its gradient, a sum, are faster than a gather and a scatter.
  if (repeats_evenly) return repeat_interleave(x, repeats, dim);
  return take_along(x, dim, sources);
}

Tensor interpolate_linear(Tensor x, int dim, const Resampling& to, bool align_corners) {
  const int64_t from = x.size(dim);
  if (to.size == from) return x;
  const float step = source_step(from, to, align_corners);
  std::vector<int32_t> lower(to.size);
  std::vector<int32_t> upper(to.size);
  std::vector<float> upper_weights(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    const float position = std::max(source_position(place, step, align_corners), 0.0F);
    lower[place] = index_below(position, from);
    upper[place] = index_below(static_cast<float>(lower[place] + 1), from);
    upper_weights[place] = std::min(position - static_cast<float>(lower[place]), 1.0F);
  }
  const Tensor weights = constant_along(x, dim, upper_weights);
  const Tensor below = take_along(x, dim, lower) * (1 - weights);
  return below + (take_along(x, dim, upper) * weights);
}

Tensor interpolate_cubic(Tensor x, int dim, const Resampling& to, bool align_corners) {
  const int64_t from = x.size(dim);
  const float step = source_step(from, to, align_corners);
  if (to.size == from && step == 1) return x;
  Taps taps(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    const float position = source_position(place, step, align_corners);
    const int32_t below = index_below(std::floor(position), from);
    int64_t source = below - 1;
    for (const float weight : cubic_weights(std::min(position - static_cast<float>(below), 1.0F))) {
      taps[place].push_back({.source = std::clamp<int64_t>(source++, 0, from - 1), .weight = weight});
    }
  }
  return sum_taps(x, dim, taps);
}

Tensor interpolate_antialiased(Tensor x, int dim, const Resampling& to, bool align_corners, Filter filter) {
  const int64_t from = x.size(dim);
  if (to.size == from) return x;
  const float step = source_step(from, to, align_corners);
  const float widening = std::max(step, 1.0F);
  const float radius = radius_of(filter) * widening;
  Taps taps(to.size);
  for (int64_t place = 0; place < to.size; ++place) {
    const float centre = (static_cast<float>(place) + 0.5F) * step;
    const int64_t last = index_below(centre + radius - 0.5F, from);
    float total = 0;
    for (int64_t source = index_below(std::max(centre - radius + 0.5F, 0.0F), from); source <= last; ++source) {
      const float weight = weight_of(filter, std::abs(static_cast<float>(source) + 0.5F - centre) / widening);
      taps[place].push_back({.source = source, .weight = weight});
      total += weight;
    }
    for (Tap& tap : taps[place]) tap.weight = total == 0 ? 0 : tap.weight / total;
  }
  return sum_taps(x, dim, taps);
}

}  // namespace lockstep::ops
