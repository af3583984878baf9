#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "lockstep/device/strided_view.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::cpu {

/// Visits `count` of the view's elements from number `begin` on, a run along its last axis at a time:
/// `visit(elements before the run, its offset in the tensor, its length)`.
template <typename Visit>
void for_each_run(const StridedView& view, int64_t begin, int64_t count, Visit visit) {
  const size_t last = view.axes.size() - 1;
  std::array<int64_t, ops::max_rank> position{};
  int64_t offset = view.offset;
  for (size_t axis = last + 1; axis-- > 0;) {
    position[axis] = begin % view.axes[axis].size;
    begin /= view.axes[axis].size;
    offset += position[axis] * view.axes[axis].stride;
  }
  const StridedView::Axis inner = view.axes[last];
  for (int64_t done = 0, skipped = position[last]; done < count; skipped = 0) {
    const int64_t length = std::min(count - done, inner.size - skipped);
    visit(done, offset, length);
    done += length;
    offset -= skipped * inner.stride;
    for (size_t axis = last; axis-- > 0;) {
      offset += view.axes[axis].stride;
      if (++position[axis] < view.axes[axis].size) break;
      offset -= position[axis] * view.axes[axis].stride;
      position[axis] = 0;
    }
  }
}

/// Where the view's element number `index` is.
inline int64_t offset_in(const StridedView& view, int64_t index) {
  int64_t result = 0;
  for_each_run(view, index, 1, [&](int64_t, int64_t offset, int64_t) { result = offset; });
  return result;
}

/// Copies `count` of the view's elements from number `begin` on, converting each to `To`.
template <typename From, typename To>
void read_view(const StridedView& view, const From* tensor, int64_t begin, int64_t count, To* to) {
  const int64_t stride = view.axes.back().stride;
  for_each_run(view, begin, count, [=](int64_t done, int64_t offset, int64_t length) {
    const From* source = tensor + offset;
    To* target = to + done;
    if (stride == 0) {
      const To value = *source;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) target[i] = value;
    } else if (stride == 1) {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) target[i] = source[i];
    } else {
      for (int64_t i = 0; i < length; ++i) target[i] = source[i * stride];
    }
  });
}

/// Returns `body(an unsigned integer of this size)`. Kernels that only move elements need know no more of them.
template <typename Body>
auto with_element(size_t bytes, Body body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

}  // namespace lockstep::cpu
