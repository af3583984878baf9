#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// An order in which to visit some of a tensor's elements, as the sizes and strides of a PyTorch view.
struct StridedView {
  struct Axis {
    int64_t size;
    int64_t stride;  ///< In elements. It is 0 where the tensor is broadcast.
  };

  /// Merges neighbouring axes where it can, so that a kernel has fewer to count. At least one is left.
  explicit StridedView(const std::vector<Axis>& outermost_first, int64_t first = 0);

  int64_t elements() const;
  bool is_contiguous() const { return axes.size() == 1 && axes[0].stride == 1; }
  /// It visits one element again and again.
  bool is_scalar() const { return axes.size() == 1 && axes[0].stride == 0; }

  std::vector<Axis> axes;
  int64_t offset;
};

/// A dense tensor's axes, in the order of its shape.
std::vector<StridedView::Axis> axes_of(const Shape& shape, Layout layout);
/// Axes that are in the order of a shape, put into the order in which a tensor in `layout` lies in memory.
std::vector<StridedView::Axis> in_memory_order(std::vector<StridedView::Axis> axes, Layout layout);

/// A copy from a view to dense memory, as a batch of matrices to transpose. It would else use one element of each
/// cache line that it reads.
struct Transposition {
  /// None if the view's last axis is its densest, or if the matrices are too small to be worth cutting into tiles.
  static std::optional<Transposition> of(const StridedView& view);

  StridedView sources;  ///< Where each matrix starts.
  StridedView targets;
  StridedView::Axis rows;     ///< Of a source. They lie side by side in the target.
  StridedView::Axis columns;  ///< They lie side by side in the source, and the stride is the target's.
};

}  // namespace lockstep
