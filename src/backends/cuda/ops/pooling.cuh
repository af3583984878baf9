#pragma once

// How the pooling kernels walk their tensors. Either layout is a row-major [images, height, width, depth]: the depth is
// the channels in channels-last, and else 1. A thread takes a pack of neighbouring channels at one pixel.

#include <array>
#include <type_traits>

#include "backends/cuda/common/divisor.cuh"
#include "backends/cuda/common/wide.cuh"
#include "lockstep/ops/window.hpp"

// These loops turn two or three times, so unrolling them would only add branches.
#ifdef __CUDA_ARCH__
#define LOCKSTEP_KEEP_LOOP _Pragma("unroll 1")
#else
#define LOCKSTEP_KEEP_LOOP
#endif

namespace lockstep::cuda {

/// One axis of x, and the window's positions along it.
template <typename Index>
struct PoolAxis {
  /// Both ends are in it.
  struct Span {
    Index first;
    Index last;
  };

  PoolAxis(const ops::Window& window, size_t axis, const Shape& x, const Shape& y)
      : size(static_cast<Index>(window.size[axis])),
        padding(static_cast<Index>(window.padding[axis])),
        stride(window.stride[axis]),
        length(x[2 + axis]),
        positions(y[2 + axis]) {}

  /// Of the window at `position`. It is negative in the padding.
  __device__ Index start(Index position) const { return (position * stride.value) - padding; }

  /// The coordinates of x that the window at `position` covers.
  __device__ Span covered(Index position) const {
    return {std::max<Index>(start(position), 0), std::min<Index>(start(position) + size, length.value) - 1};
  }

  /// The positions whose windows cover `coordinate`.
  __device__ Span covering(Index coordinate) const {
    const Index padded = coordinate + padding;
    return {stride.divide(std::max<Index>(padded - size + stride.value, 0)),
            std::min<Index>(stride.divide(padded), positions.value - 1)};
  }

  Index size;
  Index padding;
  Divisor<Index> stride;
  Divisor<Index> length;
  Divisor<Index> positions;
};

template <int Lanes, typename Index>
struct Pooling {
  static constexpr int lanes = Lanes;
  using Pack = std::conditional_t<Lanes == wide_lanes, Wide, std::array<float, 1>>;
  /// Numbers a window's elements in reading order, padding included.
  using Tap = Index;

  struct Place {
    Index image;
    Index row;
    Index column;
    Index pack;
  };

  Pooling(const ops::Window& window, const Shape& x, const Shape& y, int64_t depth)
      : rows(window, 0, x, y),
        columns(window, 1, x, y),
        packs(depth / Lanes),
        x_packs(element_count(x) / Lanes),
        y_packs(element_count(y) / Lanes) {}

  template <typename Tensor>
  __device__ static Pack load(Tensor tensor, int64_t index) {
    if constexpr (Lanes == wide_lanes) {
      return load_wide(tensor, index * Lanes);
    } else if constexpr (std::is_same_v<Tensor, const Bf16*>) {
      return {to_float(tensor[index])};
    } else {
      return {tensor[index]};
    }
  }

  __device__ static void store(Results tensor, int64_t index, const Pack& values) {
    if constexpr (Lanes == wide_lanes) {
      store_wide(tensor, index * Lanes, values);
    } else {
      tensor.set(index, values[0]);
    }
  }

  __device__ Place place_in_x(int64_t index) const { return place(index, rows.length, columns.length); }
  __device__ Place place_in_y(int64_t index) const { return place(index, rows.positions, columns.positions); }

  /// Which element of the window at `output` that of x at `row` and `column` is.
  __device__ Tap tap(const Place& output, Index row, Index column) const {
    return ((row - rows.start(output.row)) * columns.size) + column - columns.start(output.column);
  }
  __device__ Tap first_tap(const Place& output) const {
    return tap(output, rows.covered(output.row).first, columns.covered(output.column).first);
  }

  /// Calls `visit(values, tap, is_repeat)` for the window at `output`, in reading order. `Ahead` loads are in flight at
  /// once, with no branch between them: past the end of a row, they repeat its last element.
  template <int Ahead, typename Element, typename Visit>
  __device__ void for_each_tap(const Element* x, const Place& output, Visit visit) const {
    const auto [top, bottom] = rows.covered(output.row);
    const auto [left, right] = columns.covered(output.column);
    LOCKSTEP_KEEP_LOOP
    for (Index row = top; row <= bottom; ++row) {
      const Index line = ((output.image * rows.length.value) + row) * columns.length.value;
      LOCKSTEP_KEEP_LOOP
      for (Index first = left; first <= right; first += Ahead) {
        for (int ahead = 0; ahead < Ahead; ++ahead) {
          const Index column = std::min<Index>(first + ahead, right);
          visit(load(x, ((line + column) * packs.value) + output.pack), tap(output, row, column),
                first + ahead > right);
        }
      }
    }
  }

  /// Calls `visit(y_index, output)` for each window that covers `input`. Windows overlap, so scattering dy would need
  /// atomics, whose order varies. Each element of dx gathers instead.
  template <typename Visit>
  __device__ void for_each_window(const Place& input, Visit visit) const {
    const auto [top, bottom] = rows.covering(input.row);
    const auto [left, right] = columns.covering(input.column);
    LOCKSTEP_KEEP_LOOP
    for (Index row = top; row <= bottom; ++row) {
      const Index line = ((input.image * rows.positions.value) + row) * columns.positions.value;
      LOCKSTEP_KEEP_LOOP
      for (Index column = left; column <= right; ++column) {
        visit(((line + column) * packs.value) + input.pack, Place{input.image, row, column, input.pack});
      }
    }
  }

  /// What an average divides the sum of the window at `output` by.
  __device__ float count(const Place& output, bool counts_padding) const {
    if (counts_padding) return static_cast<float>(rows.size * columns.size);
    const auto [top, bottom] = rows.covered(output.row);
    const auto [left, right] = columns.covered(output.column);
    return static_cast<float>((bottom - top + 1) * (right - left + 1));
  }

  PoolAxis<Index> rows;
  PoolAxis<Index> columns;
  Divisor<Index> packs;  ///< At each pixel.
  int64_t x_packs;
  int64_t y_packs;

 private:
  __device__ Place place(int64_t index, const Divisor<Index>& height, const Divisor<Index>& width) const {
    auto rest = static_cast<Index>(index);
    const Index pack = take_remainder(rest, packs);
    const Index column = take_remainder(rest, width);
    const Index row = take_remainder(rest, height);
    return {rest, row, column, pack};
  }
};

}  // namespace lockstep::cuda
