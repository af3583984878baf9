#include <algorithm>

#include "aten/nn/arguments.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/nn/pooling.hpp"

namespace lockstep::aten {
namespace {

ops::PoolWindows read_pool_windows(Call& c, size_t axes) {
  ops::PoolWindows windows{.axes = read_sliding(c, c.integers("kernel_size", axes)),
                           .ceil_mode = c.flag("ceil_mode", false)};
  if (c.integers("stride").empty()) {
    for (ops::Sliding& axis : windows.axes) axis.stride = axis.size;
  }
  return windows;
}

Results restored(const MaybeBatched& input, const ops::Maxima& maxima) {
  return {input.restore(maxima.values), input.restore(maxima.indices)};
}

template <size_t Axes>
Results max_pool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  const ops::PoolWindows windows = read_pool_windows(c, Axes);
  if (c.result_count() == 1) return input.restore(max_pool(input.batch(), windows));
  return restored(input, max_pool_with_indices(input.batch(), windows));
}

template <size_t Axes>
Results avg_pool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  const ops::PoolWindows windows = read_pool_windows(c, Axes);
  ops::AverageDivisor divisor{.count_include_pad = c.flag("count_include_pad", true)};
  if (c.has("divisor_override")) divisor.fixed = c.integer("divisor_override");
  return input.restore(avg_pool(input.batch(), windows, divisor));
}

// A table is built for each axis, so a damaged size must be found before the result is.
Shape read_output_size(Call& c, size_t axes) {
  Shape sizes = read_extents(c, "output_size", axes, 1);
  const Shape result = c.result_shape();
  if (result.size() < axes || !std::equal(sizes.rbegin(), sizes.rend(), result.rbegin())) {
    refuse("has an output_size of {}, but gives {} in the archive", to_string(sizes), to_string(result));
  }
  return sizes;
}

template <size_t Axes>
Results adaptive_max_pool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  return restored(input, adaptive_max_pool(input.batch(), read_output_size(c, Axes)));
}

template <size_t Axes>
Results adaptive_avg_pool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  return input.restore(adaptive_avg_pool(input.batch(), read_output_size(c, Axes)));
}

template <size_t Axes>
Results fractional_max_pool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  const Shape window = read_extents(c, "kernel_size", Axes, 1);
  const Shape sizes = read_output_size(c, Axes);
  const Tensor draws = c.tensor("random_samples");
  return restored(input, fractional_max_pool(input.batch(), window, sizes, draws));
}

template <size_t Axes>
Results max_unpool_row(Call& c) {
  const MaybeBatched input(c.tensor(), Axes);
  const Tensor indices = c.tensor("indices");
  // PyTorch only checks them.
  c.ignore("stride");
  c.ignore("padding");
  return input.restore(max_unpool(input.batch(), indices, read_output_size(c, Axes)));
}

}  // namespace

Family pool_rows() {
  return {"Pools",
          {
              {"max_pool1d max_pool1d_with_indices", max_pool_row<1>},
              {"max_pool2d max_pool2d_with_indices", max_pool_row<2>},
              {"max_pool3d max_pool3d_with_indices", max_pool_row<3>},
              {"avg_pool1d", avg_pool_row<1>},
              {"avg_pool2d", avg_pool_row<2>},
              {"avg_pool3d", avg_pool_row<3>},
              {"adaptive_max_pool1d", adaptive_max_pool_row<1>},
              {"adaptive_max_pool2d", adaptive_max_pool_row<2>},
              {"adaptive_max_pool3d", adaptive_max_pool_row<3>},
              {"adaptive_avg_pool1d", adaptive_avg_pool_row<1>},
              {"adaptive_avg_pool2d _adaptive_avg_pool2d", adaptive_avg_pool_row<2>},
              {"adaptive_avg_pool3d _adaptive_avg_pool3d", adaptive_avg_pool_row<3>},
              {"fractional_max_pool2d", fractional_max_pool_row<2>},
              {"fractional_max_pool3d", fractional_max_pool_row<3>},
              {"max_unpool2d", max_unpool_row<2>},
              {"max_unpool3d", max_unpool_row<3>},
          }};
}

}  // namespace lockstep::aten
