#include "aten/nn/arguments.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::aten {

void check_extents(std::string_view name, const std::vector<int64_t>& values, int64_t least) {
  for (const int64_t value : values) {
    if (value < least || value > max_extent)
      refuse("has a {} of {}, but takes {} to {}", name, value, least, max_extent);
  }
}

std::vector<int64_t> read_extents(Call& call, std::string_view name, size_t axes, int64_t least,
                                  std::optional<int64_t> fallback) {
  std::vector<int64_t> values = call.integers(name, axes, fallback);
  check_extents(name, values, least);
  return values;
}

std::vector<ops::Sliding> read_sliding(Call& call, const Shape& sizes) {
  check_extents("kernel_size", sizes, 1);
  const std::vector<int64_t> stride = read_extents(call, "stride", sizes.size(), 1, 1);
  const std::vector<int64_t> dilation = read_extents(call, "dilation", sizes.size(), 1, 1);
  // A convolution's overload of this name has a word there.
  const std::vector<int64_t> padding =
      call.overload() == "padding" ? Shape(sizes.size()) : read_extents(call, "padding", sizes.size(), 0, 0);
  std::vector<ops::Sliding> axes;
  axes.reserve(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    axes.push_back({.size = sizes[axis], .stride = stride[axis], .padding = padding[axis], .dilation = dilation[axis]});
  }
  return axes;
}

MaybeBatched::MaybeBatched(Tensor input, size_t axes) : input_(input), is_sample_(input.shape().size() == axes + 1) {
  if (!is_sample_ && input.shape().size() != axes + 2) {
    refuse("needs an input of {} or {} dims, but gets {}", axes + 1, axes + 2, to_string(input.shape()));
  }
}

}  // namespace lockstep::aten
