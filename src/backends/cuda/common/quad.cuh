#pragma once

// Kernels move values four at a time, in one instruction. That needs an address that is a multiple of their bytes,
// so quads are laid out from a tensor's start, and those at the ends of a range are only partly in it.

#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/common/values.hpp"
#include "backends/cuda/layout.hpp"

namespace lockstep::cuda {

inline constexpr int quad_lanes = 4;

template <typename T>
struct alignas(sizeof(T) * quad_lanes < 16 ? sizeof(T) * quad_lanes : 16) Lanes {
  T values[quad_lanes];

  __device__ T& operator[](int lane) { return values[lane]; }
  __device__ const T& operator[](int lane) const { return values[lane]; }
};

/// Four neighbouring elements, of which only those within `range` are touched.
struct Quad {
  int64_t first;
  Range range;

  __device__ bool has(int lane) const { return first + lane >= range.begin && first + lane < range.end; }
  __device__ bool is_whole() const { return has(0) && has(quad_lanes - 1); }

  /// Lanes outside the range are 0.
  template <typename T>
  __device__ Lanes<T> load(const T* tensor) const {
    if (is_whole()) return *reinterpret_cast<const Lanes<T>*>(tensor + first);
    Lanes<T> lanes{};
    for (int lane = 0; lane < quad_lanes; ++lane) {
      if (has(lane)) lanes[lane] = tensor[first + lane];
    }
    return lanes;
  }

  template <typename T>
  __device__ void store(T* tensor, const Lanes<T>& lanes) const {
    if (is_whole()) {
      *reinterpret_cast<Lanes<T>*>(tensor + first) = lanes;
      return;
    }
    for (int lane = 0; lane < quad_lanes; ++lane) {
      if (has(lane)) tensor[first + lane] = lanes[lane];
    }
  }

  __device__ Lanes<float> load(Values tensor) const {
    if (tensor.precision == Precision::fp32) return load(static_cast<const float*>(tensor.data));
    const Lanes<Bf16> narrow = load(static_cast<const Bf16*>(tensor.data));
    Lanes<float> lanes;
    for (int lane = 0; lane < quad_lanes; ++lane) lanes[lane] = to_float(narrow[lane]);
    return lanes;
  }

  __device__ void store(Results tensor, const Lanes<float>& lanes) const {
    if (tensor.precision == Precision::fp32) return store(static_cast<float*>(tensor.data), lanes);
    Lanes<Bf16> narrow;
    for (int lane = 0; lane < quad_lanes; ++lane) narrow[lane] = to_bf16(lanes[lane]);
    store(static_cast<Bf16*>(tensor.data), narrow);
  }
};

/// Interleaves the quads of `range` among `threads` threads, and visits those of number `thread`.
template <typename Visit>
__device__ void for_each_quad(const Range& range, int64_t thread, int64_t threads, Visit visit) {
  const int64_t start = ((range.begin / quad_lanes) + thread) * quad_lanes;
  for (int64_t first = start; first < range.end; first += threads * quad_lanes) visit(Quad{first, range});
}

/// A grid-stride loop over a whole tensor, on a grid that `blocks_for_quads` sizes.
template <typename Visit>
__device__ void for_each_quad(int64_t count, Visit visit) {
  for_each_quad(Range{0, count}, grid_thread(), grid_threads(), visit);
}

inline int64_t blocks_for_quads(int64_t count) { return blocks_for(divide_up<int64_t>(count, quad_lanes)); }

/// The same, for a visitor of single values: `visit(index, value)`.
template <typename Tensor, typename Visit>
__device__ void for_each_value(Tensor tensor, const Range& range, int64_t thread, int64_t threads, Visit visit) {
  for_each_quad(range, thread, threads, [&](const Quad& quad) {
    const Lanes<float> values = quad.load(tensor);
    for (int lane = 0; lane < quad_lanes; ++lane) {
      if (quad.has(lane)) visit(quad.first + lane, values[lane]);
    }
  });
}

/// Calls `visit(lane, unit)` for each of `Count` elements from `first` on.
template <int Count, typename Visit>
__device__ void for_each_lane_unit(int64_t first, const Units& shape, Visit visit) {
  // Division is slow, so only the first lane finds its unit that way.
  int64_t position = first % shape.inner;
  int64_t unit = first / shape.inner % shape.units;
  for (int lane = 0; lane < Count; ++lane) {
    visit(lane, unit);
    if (++position < shape.inner) continue;
    position = 0;
    if (++unit == shape.units) unit = 0;
  }
}

}  // namespace lockstep::cuda
