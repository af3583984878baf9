#include <string>

#include "aten/nn/arguments.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/nn/convolution.hpp"

namespace lockstep::aten {
namespace {

Tensor pad_as_named(Tensor x, const std::string& padding, std::vector<ops::Sliding>& axes) {
  if (padding == "valid") return x;
  if (padding != "same") refuse("has no padding \"{}\"", padding);
  int dim = 2;
  for (ops::Sliding& axis : axes) {
    axis.padding = (axis.reach() - 1) / 2;
    x = pad(x, dim++, 0, (axis.reach() - 1) % 2);
  }
  return x;
}

Tensor convolve(Call& c, bool transposed) {
  const Tensor weight = c.tensor("weight");
  const Shape filters = weight.shape();
  if (filters.size() < 3 || filters.size() > 5) refuse("has a weight {} of too few or many dims", to_string(filters));
  std::vector<ops::Sliding> axes = read_sliding(c, Shape(filters.begin() + 2, filters.end()));
  const MaybeBatched input(c.tensor("input"), axes.size());
  const std::optional<Tensor> bias = c.optional_tensor("bias");
  const int64_t groups = c.integer("groups", 1);
  Tensor x = input.batch();
  if (transposed) {
    const Shape output_padding = read_extents(c, "output_padding", axes.size(), 0, 0);
    return input.restore(transposed_convolution(x, weight, bias, axes, groups, output_padding));
  }
  c.ignore("output_padding");
  if (c.overload() == "padding") x = pad_as_named(x, c.text("padding", "valid"), axes);
  return input.restore(convolution(x, weight, bias, axes, groups));
}

Results unfold_windows(Call& c) {
  const MaybeBatched input(c.tensor(), 2);
  return input.restore(im2col(input.batch(), read_sliding(c, c.integers("kernel_size", 2))));
}

Results fold_windows(Call& c) {
  const MaybeBatched input(c.tensor(), 1);
  const Shape sizes = read_extents(c, "output_size", 2, 1);
  return input.restore(col2im(input.batch(), sizes, read_sliding(c, c.integers("kernel_size", 2))));
}

}  // namespace

Family convolution_rows() {
  return {
      "Convolutions",
      {
          {"conv1d conv2d conv3d", [](Call& c) -> Results { return convolve(c, false); }},
          {"conv_transpose1d conv_transpose2d conv_transpose3d", [](Call& c) -> Results { return convolve(c, true); }},
          {"convolution", [](Call& c) -> Results { return convolve(c, c.flag("transposed")); }},
          {"im2col", unfold_windows},
          {"col2im", fold_windows},
      }};
}

}  // namespace lockstep::aten
