#pragma once

#include <limits>

#include "backends/cuda/common/divisor.cuh"
#include "lockstep/device/strided_view.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::cuda {

/// A `StridedView` as a kernel's argument. `Index` holds the count of its elements.
template <typename Index>
struct DeviceView {
  DeviceView() = default;
  explicit DeviceView(const StridedView& view) : first(view.offset), rank(static_cast<int>(view.axes.size())) {
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = Divisor<Index>(view.axes[rank - 1 - axis].size);
      strides[axis] = view.axes[rank - 1 - axis].stride;
    }
  }

  /// Where the view's element number `element` is.
  __device__ int64_t offset_of(int64_t element) const {
    auto index = static_cast<Index>(element);
    int64_t offset = first;
    for (int axis = 0; axis < rank - 1; ++axis) offset += take_remainder(index, sizes[axis]) * strides[axis];
    return offset + (index * strides[rank - 1]);
  }

  int64_t first = 0;
  int rank = 0;
  Divisor<Index> sizes[ops::max_rank];  ///< The innermost comes first.
  int64_t strides[ops::max_rank]{};
};

/// Returns `body(the narrowest index that holds count)`. Division in 64 bits costs a GPU many times as much.
template <typename Body>
auto with_index(int64_t count, Body body) {
  return count <= std::numeric_limits<int32_t>::max() ? body(int32_t{}) : body(int64_t{});
}

/// Calls `body(a type of this size and alignment)`. All threads take the same branch, so one kernel moves any dtype.
template <typename Body>
__device__ __forceinline__ void with_element(size_t bytes, Body body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: return body(uint4{});
  }
}

}  // namespace lockstep::cuda
