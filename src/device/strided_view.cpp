#include "lockstep/device/strided_view.hpp"

#include <algorithm>

namespace lockstep {

StridedView::StridedView(const std::vector<Axis>& outermost_first, int64_t first) : offset(first) {
  for (const Axis axis : outermost_first) {
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().stride == axis.size * axis.stride) {
      axes.back() = {axes.back().size * axis.size, axis.stride};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 0});
}

int64_t StridedView::elements() const {
  int64_t count = 1;
  for (const Axis axis : axes) count *= axis.size;
  return count;
}

std::vector<StridedView::Axis> axes_of(const Shape& shape, Layout layout) {
  if (layout == Layout::channels_last) {
    const int64_t row = shape[3] * shape[1];
    return {{shape[0], shape[2] * row}, {shape[1], 1}, {shape[2], row}, {shape[3], shape[1]}};
  }
  std::vector<StridedView::Axis> axes(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) axes[axis] = {shape[axis], stride};
  return axes;
}

std::vector<StridedView::Axis> in_memory_order(std::vector<StridedView::Axis> axes, Layout layout) {
  if (layout == Layout::channels_last) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

std::optional<Transposition> Transposition::of(const StridedView& view) {
  constexpr int64_t least_size = 8;
  std::vector<StridedView::Axis> sources = view.axes;
  const StridedView::Axis rows = sources.back();
  sources.pop_back();
  const auto densest = std::ranges::find(sources, 1, &StridedView::Axis::stride) - sources.begin();
  if (densest == std::ssize(sources) || std::min(rows.size, sources[densest].size) < least_size) return std::nullopt;

  Shape shape;
  for (const StridedView::Axis axis : view.axes) shape.push_back(axis.size);
  std::vector<StridedView::Axis> targets = axes_of(shape, Layout::row_major);
  targets.pop_back();
  const StridedView::Axis columns = targets[densest];
  sources[densest].size = targets[densest].size = 1;
  return Transposition{StridedView(sources, view.offset), StridedView(targets), rows, columns};
}

}  // namespace lockstep
