#include "lockstep/ops/nn/pooling.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/indexing.hpp"
#include "lockstep/ops/nn/padding.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "ops/nn/taps.hpp"

namespace lockstep::ops {
namespace {

/// The first dim that is pooled.
constexpr int first_pooled = 2;

void check_pooled(Tensor x, size_t axes) {
  if (x.shape().size() != first_pooled + axes || x.dtype() != DType::f32 || x.numel() == 0) {
    refuse("pools {} axes of floats after the channels, but gets {}", axes, to_string(x.type()));
  }
}

/// A volume's planes go first, so that of equal maxima the first in reading order wins.
Tensor pool_as_images(Tensor x, std::span<const Sliding> axes, const std::function<Tensor(Tensor, Window)>& kernel) {
  const auto pool = [&](Tensor images, const Window& window) {
    return window.size == Extent{1, 1} && window.stride == Extent{1, 1} ? images : kernel(images, window);
  };
  if (axes.size() == 1) return squeeze(pool(unsqueeze(x, 2), window_of(axes)), 2);
  if (axes.size() == 2) return pool(x, window_of(axes));
  const Shape shape = x.shape();
  const Tensor planes = pool(reshape(x, {shape[0], -1, shape[3], shape[4]}), window_of(axes));
  const Tensor y = pool(reshape(planes, {shape[0], shape[1], shape[2], -1}), window_of(std::array{axes[0], Sliding()}));
  return reshape(y, {shape[0], shape[1], y.size(2), planes.size(2), planes.size(3)});
}

/// Lengthens x for the windows that `ceil_mode` adds.
Tensor with_overhang(Tensor x, const PoolWindows& windows, double value) {
  int dim = first_pooled;
  for (const Sliding& axis : windows.axes) {
    const int64_t length = x.size(dim);
    const int64_t end = axis.source(axis.positions(length, windows.ceil_mode) - 1, 0) + axis.reach();
    x = pad_constant(x, dim++, 0, std::max<int64_t>(end - length - axis.padding, 0), value);
  }
  return x;
}

Taps sliding_taps(const Sliding& axis, int64_t length, bool ceil_mode) {
  Taps taps(axis.positions(length, ceil_mode));
  for (int64_t position = 0; position < std::ssize(taps); ++position) {
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t source = axis.source(position, tap);
      if (source >= 0 && source < length) taps[position].push_back({.source = source});
    }
    if (taps[position].empty()) refuse("has a window that holds nothing but padding");
  }
  return taps;
}

Taps adaptive_taps(int64_t length, int64_t size) {
  Taps taps(size);
  for (int64_t position = 0; position < size; ++position) {
    const int64_t begin = position * length / size;
    const int64_t end = divide_up((position + 1) * length, size);
    for (int64_t source = begin; source < end; ++source) {
      taps[position].push_back({.source = source, .weight = 1 / static_cast<float>(end - begin)});
    }
  }
  return taps;
}

/// Those of an adaptive pool, if they all have one size and do not overlap.
std::optional<PoolWindows> even_windows(Tensor x, const Shape& sizes) {
  check_pooled(x, sizes.size());
  PoolWindows windows;
  int dim = first_pooled;
  for (const int64_t size : sizes) {
    const int64_t length = x.size(dim++);
    if (length % size != 0) return std::nullopt;
    windows.axes.push_back({.size = length / size, .stride = length / size});
  }
  return windows;
}

/// One axis at a time, the last first. `choose(values, dim)` gives the source along `dim` of each window's maximum.
Maxima find_maxima(Tensor x, const std::function<Tensor(Tensor, int)>& choose) {
  std::optional<Tensor> indices;
  int64_t step = 1;
  for (int dim = x.dim() - 1; dim >= first_pooled; --dim) {
    const Tensor sources = choose(x, dim);
    indices = indices ? gather(*indices, dim, sources) + (sources * step) : sources;
    step *= x.size(dim);
    x = gather(x, dim, sources);
  }
  return {.values = x, .indices = *indices};
}

bool is_dense(const PoolWindows& windows) {
  return std::ranges::all_of(windows.axes, [](const Sliding& axis) { return axis.dilation == 1; });
}

}  // namespace

Tensor max_pool(Tensor x, const PoolWindows& windows) {
  if (!is_dense(windows)) return max_pool_with_indices(x, windows).values;
  check_pooled(x, windows.axes.size());
  return pool_as_images(with_overhang(x, windows, -std::numeric_limits<double>::infinity()), windows.axes,
                        [](Tensor images, const Window& window) { return call(MaxPool2d(window), {images}); });
}

Maxima max_pool_with_indices(Tensor x, const PoolWindows& windows) {
  check_pooled(x, windows.axes.size());
  Maxima maxima = find_maxima(x, [&](Tensor values, int dim) {
    return argmax_taps(values, dim, sliding_taps(windows.axes[dim - first_pooled], x.size(dim), windows.ceil_mode));
  });
  if (is_dense(windows)) maxima.values = max_pool(x, windows);
  return maxima;
}

Maxima adaptive_max_pool(Tensor x, const Shape& sizes) {
  if (const std::optional<PoolWindows> windows = even_windows(x, sizes)) return max_pool_with_indices(x, *windows);
  return find_maxima(x, [&](Tensor values, int dim) {
    return argmax_taps(values, dim, adaptive_taps(x.size(dim), sizes[dim - first_pooled]));
  });
}

Maxima fractional_max_pool(Tensor x, const Shape& window, const Shape& sizes, Tensor draws) {
  check_pooled(x, sizes.size());
  const auto starts_along = [&](int dim) {
    const int64_t size = sizes[dim - first_pooled];
    const int64_t last = x.size(dim) - window[dim - first_pooled];
    // PyTorch draws for a volume's axes in their order, but for an image's the other way round.
    const int64_t column = sizes.size() == 2 ? x.dim() - 1 - dim : dim - first_pooled;
    Shape shape(x.dim(), 1);
    shape[dim] = size;
    const Tensor positions = reshape(arange(x.graph(), size), shape);
    shape = {x.size(0), x.size(1)};
    shape.resize(x.dim(), 1);
    const Tensor draw = reshape(slice(draws, 2, column, column + 1), shape);
    const float step = static_cast<float>(last) / static_cast<float>(std::max<int64_t>(size - 1, 1));
    const Tensor offset = cast(draw * step, DType::i32);
    return where(positions == size - 1, last, cast((positions + draw) * step, DType::i32) - offset);
  };
  return find_maxima(x, [&](Tensor values, int dim) {
    Shape shape = values.shape();
    shape[dim] = sizes[dim - first_pooled];
    const Tensor starts = expand(starts_along(dim), shape);
    std::vector<Tensor> taps;
    taps.reserve(window[dim - first_pooled]);
    for (int64_t tap = 0; tap < window[dim - first_pooled]; ++tap) {
      taps.push_back(unsqueeze(gather(values, dim, starts + tap), dim));
    }
    return starts + argmax(cat(taps, dim), dim);
  });
}

Tensor max_unpool(Tensor x, Tensor indices, const Shape& sizes) {
  check_pooled(x, sizes.size());
  const Shape flat{x.size(0), x.size(1), -1};
  const Tensor zeros = full(x.graph(), {x.size(0), x.size(1), element_count(sizes)}, 0);
  const Tensor targets = reshape(indices, flat);
  return reshape(scatter(zeros, 2, targets, reshape(x, flat)), batched(x.size(0), batched(x.size(1), sizes)));
}

Tensor avg_pool(Tensor x, const PoolWindows& windows, const AverageDivisor& divisor) {
  check_pooled(x, windows.axes.size());
  const Tensor padded = with_overhang(x, windows, 0);
  const bool kernel_divides = padded.shape() == x.shape() && !divisor.fixed;
  Tensor y = pool_as_images(padded, windows.axes, [&](Tensor images, const Window& window) {
    return call(AvgPool2d({.window = window, .count_include_pad = divisor.count_include_pad || !kernel_divides}),
                {images});
  });
  if (kernel_divides) return y;

  // So far, each sum is divided by the whole window's size.
  for (int dim = first_pooled; dim < x.dim(); ++dim) {
    const Sliding& axis = windows.axes[dim - first_pooled];
    const int64_t margin = divisor.count_include_pad ? axis.padding : 0;
    std::vector<float> factors(y.size(dim));
    for (int64_t position = 0; position < std::ssize(factors); ++position) {
      const int64_t begin = axis.source(position, 0);
      const int64_t counted = std::min(begin + axis.size, x.size(dim) + margin) - std::max(begin, -margin);
      factors[position] = static_cast<float>(axis.size) / static_cast<float>(divisor.fixed ? 1 : counted);
    }
    y = y * constant_along(y, dim, factors);
  }
  return divisor.fixed ? y / *divisor.fixed : y;
}

Tensor adaptive_avg_pool(Tensor x, const Shape& sizes) {
  // Only an image is already in the layout that the kernel wants.
  if (sizes == Shape{1}) return mean(x, {2}, true);
  if (sizes == Shape{1, 1, 1}) return mean(x, {2, 3, 4}, true);
  if (const std::optional<PoolWindows> windows = even_windows(x, sizes)) return avg_pool(x, *windows);
  for (int dim = first_pooled; dim < x.dim(); ++dim) {
    const int64_t size = sizes[dim - first_pooled];
    if (size != x.size(dim)) x = sum_taps(x, dim, adaptive_taps(x.size(dim), size));
  }
  return x;
}

}  // namespace lockstep::ops
