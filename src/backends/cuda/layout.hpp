#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep::cuda {

/// For each axis of a 4-D tensor, the elements between neighbours.
inline std::array<int64_t, 4> strides_of(const Shape& shape, Layout layout) {
  const int64_t sample = shape[1] * shape[2] * shape[3];
  if (layout == Layout::channels_last) return {sample, 1, shape[3] * shape[1], shape[1]};
  return {sample, shape[2] * shape[3], shape[3], 1};
}

/// The elements from `begin` up to, but without, `end`.
struct Range {
  int64_t begin;
  int64_t end;
};

/// A row-major matrix.
struct Rows {
  int64_t count;
  int64_t width;

  constexpr Range range(int64_t row) const { return {row * width, (row + 1) * width}; }
};

/// All axes but the last count as rows.
inline Rows rows_of(const TensorType& type) { return {type.elements() / type.shape.back(), type.shape.back()}; }

/// A tensor's memory seen as a row-major [outer, units, inner], around one of its axes.
struct Units {
  int64_t outer = 1;
  int64_t units = 1;
  int64_t inner = 1;

  constexpr int64_t count() const { return outer * units * inner; }
};

/// In a channels-last tensor, `axis` must be the channels.
inline Units units_of(const Shape& shape, size_t axis, Layout layout) {
  const auto after = layout == Layout::channels_last ? shape.end() : shape.begin() + static_cast<ptrdiff_t>(axis) + 1;
  const int64_t inner = std::accumulate(after, shape.end(), int64_t{1}, std::multiplies());
  return {.outer = element_count(shape) / shape[axis] / inner, .units = shape[axis], .inner = inner};
}

/// For a kernel that takes its inputs in either layout. Only a convolution brings channels-last, and the neighbouring
/// one will want it too.
inline Layout common_layout(const std::vector<Layout>& layouts) {
  return std::ranges::count(layouts, Layout::channels_last) > 0 ? Layout::channels_last : Layout::row_major;
}

/// cuDNN's batch norm reads neighbouring channels 16 bytes at a time, and would first transpose any other tensor.
/// Gives whether it suits, and else a reason. For one value in each channel there is none: nothing would be gained.
inline bool suits_cudnn_batch_norm(const Units& x, std::string& why_not) {
  if (x.outer * x.inner == 1) return false;
  if (x.inner != 1) why_not = "cuDNN's batch norm needs a flat input, or a convolution's in \"precision\" tf32 or bf16";
  if (x.units % 8 != 0) why_not = "its channels are no multiple of 8";
  return why_not.empty();
}

}  // namespace lockstep::cuda
