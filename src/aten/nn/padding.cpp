#include "lockstep/ops/nn/padding.hpp"

#include <functional>
#include <string>

#include "aten/nn/arguments.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep::aten {
namespace {

using PadAxis = std::function<Tensor(Tensor, int, int64_t, int64_t)>;

// The amounts come in pairs, the last axis's first.
Tensor pad_axes(Call& c, std::string_view argument, const PadAxis& pad_axis) {
  Tensor x = c.tensor();
  const std::vector<int64_t> amounts = c.integers(argument);
  check_extents(argument, amounts, -max_extent);
  if (amounts.size() % 2 != 0) refuse("needs two amounts for each axis, but gets {}", to_string(amounts));
  int dim = -1;
  for (size_t pair = 0; pair < amounts.size(); pair += 2) x = pad_axis(x, dim--, amounts[pair], amounts[pair + 1]);
  return x;
}

Results pad_in_mode(Call& c) {
  const std::string mode = c.text("mode", "constant");
  const double value = c.number("value", 0);
  if (mode == "reflect") return pad_axes(c, "pad", ops::pad_reflect);
  if (mode == "replicate") return pad_axes(c, "pad", ops::pad_replicate);
  if (mode == "circular") return pad_axes(c, "pad", ops::pad_circular);
  if (mode != "constant") refuse("has no mode \"{}\"", mode);
  return pad_axes(c, "pad", [=](Tensor x, int dim, int64_t before, int64_t after) {
    return pad_constant(x, dim, before, after, value);
  });
}

}  // namespace

Family padding_rows() {
  return {"Padding",
          {
              {"pad constant_pad_nd", pad_in_mode},
              {"reflection_pad1d reflection_pad2d reflection_pad3d",
               [](Call& c) -> Results { return pad_axes(c, "padding", ops::pad_reflect); }},
              {"replication_pad1d replication_pad2d replication_pad3d",
               [](Call& c) -> Results { return pad_axes(c, "padding", ops::pad_replicate); }},
          }};
}

}  // namespace lockstep::aten
