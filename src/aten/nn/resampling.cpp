#include <array>
#include <cmath>
#include <functional>

#include "aten/nn/arguments.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/interpolate.hpp"
#include "lockstep/ops/nn/grid_sample.hpp"

namespace lockstep::aten {
namespace {

std::vector<ops::Resampling> read_resamplings(Call& c, Tensor x) {
  if (x.dim() < 3 || x.dim() > 5 || x.numel() == 0) refuse("cannot resize {}", to_string(x.shape()));
  const size_t axes = x.dim() - 2;
  const Shape result = c.result_shape();
  if (result.size() != axes + 2) refuse("cannot resize {} to {}", to_string(x.shape()), to_string(result));
  check_extents("size", Shape(result.begin() + 2, result.end()), 1);
  c.ignore("output_size");
  const std::vector<double> factors = c.numbers("scale_factors");
  constexpr std::array factor_names{"scales_d", "scales_h", "scales_w"};
  std::vector<ops::Resampling> resamplings;
  for (size_t axis = 0; axis < axes; ++axis) {
    const char* name = axes == 1 ? "scales" : factor_names.at(factor_names.size() - axes + axis);
    const double factor = axis < factors.size() ? factors[axis] : c.number(name, 0);
    resamplings.push_back({.size = result[axis + 2]});
    if (factor <= 0) continue;
    if (std::isnan(factor) || factor < 1.0 / max_extent || factor > max_extent) refuse("cannot scale by {}", factor);
    resamplings.back().scale_factor = factor;
  }
  return resamplings;
}

Tensor resize_axes(Call& c, const std::function<Tensor(Tensor, int, const ops::Resampling&)>& resize) {
  Tensor x = c.tensor(c.overload() == "vec" ? "input" : "self");
  const std::vector<ops::Resampling> resamplings = read_resamplings(c, x);
  // The last axis goes first, while there are the fewest rows: its elements are the slowest to move.
  for (int dim = x.dim() - 1; dim >= 2; --dim) x = resize(x, dim, resamplings[dim - 2]);
  return x;
}

template <bool Exact>
Results nearest_row(Call& c) {
  return resize_axes(
      c, [](Tensor x, int dim, const ops::Resampling& to) { return interpolate_nearest(x, dim, to, Exact); });
}

/// For the functions that take `align_corners`, and then `options`.
template <auto Interpolate, auto... Options>
Results aligned_row(Call& c) {
  return resize_axes(c, [align_corners = c.flag("align_corners")](Tensor x, int dim, const ops::Resampling& to) {
    return Interpolate(x, dim, to, align_corners, Options...);
  });
}

/// The last three axes of an image, with the others merged into one.
Tensor read_images(Call& c) {
  const Tensor x = c.tensor();
  return reshape(x, {-1, x.size(-3), x.size(-2), x.size(-1)});
}

Results pixel_shuffle_row(Call& c) {
  const Tensor x = read_images(c);
  const int64_t factor = read_extents(c, "upscale_factor", 1, 1).front();
  const Tensor blocks = reshape(x, {x.size(0), -1, factor, factor, x.size(2), x.size(3)});
  return reshape(permute(blocks, {0, 1, 4, 2, 5, 3}), c.result_shape());
}

Results pixel_unshuffle_row(Call& c) {
  const Tensor x = read_images(c);
  const int64_t factor = read_extents(c, "downscale_factor", 1, 1).front();
  const Tensor blocks = reshape(x, {x.size(0), x.size(1), x.size(2) / factor, factor, x.size(3) / factor, factor});
  return reshape(permute(blocks, {0, 1, 3, 5, 2, 4}), c.result_shape());
}

Results channel_shuffle_row(Call& c) {
  const Tensor x = c.tensor();
  const int64_t groups = read_extents(c, "groups", 1, 1).front();
  if (x.size(1) % groups != 0) refuse("has {} groups, which do not divide {} channels", groups, x.size(1));
  return reshape(transpose(reshape(x, {x.size(0), groups, x.size(1) / groups, -1}), 1, 2), x.shape());
}

template <typename Enum>
Enum read_sampling_mode(Call& c, std::string_view name) {
  const int64_t number = c.integer(name);
  if (number < 0 || number > 2) refuse("has no {} {}", name, number);
  return static_cast<Enum>(number);
}

Results grid_sampler_row(Call& c) {
  const Tensor x = c.tensor("input");
  const Tensor grid = c.tensor("grid");
  return grid_sample(x, grid,
                     {.mode = read_sampling_mode<ops::GridSampling::Mode>(c, "interpolation_mode"),
                      .padding = read_sampling_mode<ops::GridSampling::Padding>(c, "padding_mode"),
                      .align_corners = c.flag("align_corners")});
}

Results affine_grid_row(Call& c) {
  const Shape size = c.integers("size");
  if (size.size() != 4 && size.size() != 5) refuse("has no grid for {}", to_string(size));
  check_extents("size", size, 1);
  return affine_grid(c.tensor("theta"), Shape(size.begin() + 2, size.end()), c.flag("align_corners"));
}

}  // namespace

Family resampling_rows() {
  using enum ops::Filter;
  return {"Upsampling and shuffles",
          {
              {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", nearest_row<false>},
              {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", nearest_row<true>},
              {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", aligned_row<ops::interpolate_linear>},
              {"upsample_bicubic2d", aligned_row<ops::interpolate_cubic>},
              {"_upsample_bilinear2d_aa", aligned_row<ops::interpolate_antialiased, linear>},
              {"_upsample_bicubic2d_aa", aligned_row<ops::interpolate_antialiased, cubic>},
              {"_upsample_lanczos2d_aa", aligned_row<ops::interpolate_antialiased, lanczos>},
              {"pixel_shuffle", pixel_shuffle_row},
              {"pixel_unshuffle", pixel_unshuffle_row},
              {"channel_shuffle native_channel_shuffle", channel_shuffle_row},
              {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sampler_row},
              {"affine_grid_generator", affine_grid_row},
          }};
}

}  // namespace lockstep::aten
