#include "lockstep/ops/nn/padding.hpp"

#include <algorithm>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "ops/nn/taps.hpp"

namespace lockstep::ops {
namespace {

Tensor crop(Tensor x, int dim, int64_t before, int64_t after) {
  const int64_t begin = std::max<int64_t>(-before, 0);
  const int64_t end = x.size(dim) + std::min<int64_t>(after, 0);
  if (begin > end) refuse("pads by {} and {}, which crops more than its {} elements", before, after, x.size(dim));
  return slice(x, dim, begin, end);
}

// `source(place)` is the element that stands for a place, which may lie outside x.
template <typename Source>
Tensor pad_with_copies(Tensor x, int dim, int64_t before, int64_t after, Source source) {
  if (before == 0 && after == 0) return x;
  if (x.size(dim) == 0) refuse("has no elements to pad {} with", to_string(x.shape()));
  std::vector<int32_t> sources;
  for (int64_t place = -before, end = x.size(dim) + after; place < end; ++place) {
    sources.push_back(static_cast<int32_t>(source(place)));
  }
  return take_along(x, dim, sources);
}

}  // namespace

Tensor pad_constant(Tensor x, int dim, int64_t before, int64_t after, double value) {
  x = crop(x, dim, before, after);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (value == 0 || before + after == 0) return pad(x, dim, before, after);
  const auto margin = [&](int64_t size) {
    Shape shape = x.shape();
    shape[x.axis(dim)] = size;
    return full(x.graph(), shape, value, x.dtype());
  };
  return cat({margin(before), x, margin(after)}, dim);
}

Tensor pad_reflect(Tensor x, int dim, int64_t before, int64_t after) {
  const int64_t last = x.size(dim) - 1;
  if (std::max(before, after) > last) refuse("reflects {} of only {} elements", std::max(before, after), last + 1);
  return pad_with_copies(x, dim, before, after, [=](int64_t place) { return last - std::abs(last - std::abs(place)); });
}

Tensor pad_replicate(Tensor x, int dim, int64_t before, int64_t after) {
  const int64_t last = x.size(dim) - 1;
  return pad_with_copies(x, dim, before, after, [=](int64_t place) { return std::clamp<int64_t>(place, 0, last); });
}

Tensor pad_circular(Tensor x, int dim, int64_t before, int64_t after) {
  x = crop(x, dim, before, after);
  const int64_t size = x.size(dim);
  if (std::max(before, after) > size) refuse("wraps {} of only {} elements", std::max(before, after), size);
  return pad_with_copies(x, dim, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0),
                         [=](int64_t place) { return (place + size) % size; });
}

}  // namespace lockstep::ops
