#include "lockstep/ops/nn/grid_sample.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/split.hpp"
#include "ops/nn/cubic.hpp"

namespace lockstep::ops {
namespace {

/// A pixel near each point. Its tensors are [n, points, 1].
struct Neighbour {
  Tensor index;  ///< Always on the image.
  Tensor is_inside;
  Tensor weight;
};

/// Moves coordinates from outside an axis onto it, unless the padding is zeros.
Tensor fold_onto_axis(Tensor place, int64_t size, const GridSampling& sampling) {
  if (sampling.padding == GridSampling::Padding::zeros) return place;
  if (sampling.padding == GridSampling::Padding::reflection && size > 1) {
    const double low = sampling.align_corners ? 0 : -0.5;
    const int64_t span = sampling.align_corners ? size - 1 : size;
    const Tensor distance = place - low;
    const Tensor turned = distance - (floor(distance / (2 * span)) * (2 * span));
    place = where(turned < span, turned, (2 * span) - turned) + low;
  }
  // As in PyTorch, a point on the border gets no gradient.
  const Tensor raised = where(place <= 0, 0, place);
  return where(raised >= size - 1, size - 1, raised);
}

std::vector<Neighbour> neighbours_along(Tensor coordinate, int64_t size, const GridSampling& sampling) {
  Tensor place = sampling.align_corners ? (coordinate + 1) / 2 * (size - 1) : (((coordinate + 1) * size) - 1) / 2;
  std::vector<Neighbour> neighbours;
  const auto add = [&](Tensor pixel, Tensor weight) {
    const Tensor from_start = pixel >= 0;
    const Tensor is_inside = logical_and(from_start, pixel < size);
    neighbours.push_back({cast(where(is_inside, pixel, 0), DType::i32), is_inside, weight});
  };
  if (sampling.mode != GridSampling::Mode::bicubic) place = fold_onto_axis(place, size, sampling);
  const Tensor below = detach(floor(place));
  const Tensor fraction = place - below;
  if (sampling.mode == GridSampling::Mode::nearest) {
    add(round(place), full_like(place, 1));
  } else if (sampling.mode == GridSampling::Mode::bilinear) {
    add(below, 1 - fraction);
    add(below + 1, fraction);
  } else {
    int offset = -1;
    for (const Tensor weight : cubic_weights(fraction)) add(fold_onto_axis(below + offset++, size, sampling), weight);
  }
  return neighbours;
}

}  // namespace

Tensor grid_sample(Tensor x, Tensor grid, const GridSampling& sampling) {
  const int axes = x.dim() - 2;
  if (axes < 2 || axes > 3 || grid.dim() != x.dim() || grid.size(0) != x.size(0) || grid.size(-1) != axes ||
      x.numel() == 0) {
    refuse("has a grid {} that does not fit {}", to_string(grid.shape()), to_string(x.shape()));
  }
  const std::vector<Tensor> coordinates = split(reshape(grid, {x.size(0), -1, axes}), 2, Shape(axes, 1));
  std::vector<Neighbour> corners = neighbours_along(coordinates.back(), x.size(2), sampling);
  for (int dim = 3; dim < x.dim(); ++dim) {
    std::vector<Neighbour> crossed;
    for (const Neighbour& inner : neighbours_along(coordinates[x.dim() - 1 - dim], x.size(dim), sampling)) {
      for (const Neighbour& outer : corners) {
        crossed.push_back({.index = (outer.index * x.size(dim)) + inner.index,
                           .is_inside = logical_and(outer.is_inside, inner.is_inside),
                           .weight = outer.weight * inner.weight});
      }
    }
    corners = std::move(crossed);
  }

  // With the channels last, each index picks a whole row.
  const Tensor pixels = transpose(reshape(x, {x.size(0), x.size(1), -1}), 1, 2);
  std::optional<Tensor> total;
  for (const Neighbour& corner : corners) {
    const Tensor term = where(corner.is_inside, call(Gather(1), {pixels, corner.index}), 0) * corner.weight;
    total = total ? *total + term : term;
  }
  const Shape points = grid.shape();
  return reshape(transpose(*total, 1, 2),
                 batched(x.size(0), batched(x.size(1), {points.begin() + 1, points.end() - 1})));
}

// Without a matrix product, whose factors bf16 would round by more than a pixel.
Tensor affine_grid(Tensor theta, const Shape& sizes, bool align_corners) {
  const int64_t axes = std::ssize(sizes);
  if (theta.shape() != Shape{theta.size(0), axes, axes + 1}) {
    refuse("cannot move a grid of {} by {}", to_string(sizes), to_string(theta.shape()));
  }
  Shape column(axes + 2, 1);
  column.front() = theta.size(0);
  column.back() = axes;
  const std::vector<Tensor> columns = split(theta, 2, Shape(axes + 1, 1));
  Tensor grid = reshape(columns.back(), column);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t size = sizes[axis];
    Shape along(axes + 1 - axis, 1);
    along.front() = size;
    const Tensor centred = (reshape(arange(theta.graph(), size), along) * 2) - (size - 1);
    const Tensor coordinates = centred / (align_corners && size > 1 ? size - 1 : size);
    grid = grid + (reshape(columns[axes - 1 - axis], column) * coordinates);
  }
  return grid;
}

}  // namespace lockstep::ops
