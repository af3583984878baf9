#include "lockstep/ops/norms.hpp"

namespace lockstep::ops {

std::vector<Tensor> RmsNorm::forward(std::span<const Tensor> inputs) const {
  const Tensor x = inputs[0];
  const Tensor y = x * rsqrt(mean(x * x, {-1}, true) + eps);
  return {inputs.size() > 1 ? y * inputs[1] : y};
}

std::vector<Tensor> GroupNorm::forward(std::span<const Tensor> inputs) const {
  const Tensor x = inputs[0];
  const int64_t members = x.size(1) / groups;
  const Tensor grouped = reshape(x, {x.size(0), groups, members, -1});
  // The mean of the squares less the squared mean would cancel to noise, or below zero, for large inputs.
  const Tensor centred = grouped - mean(grouped, {2, 3}, true);
  Tensor y = centred * rsqrt(mean(centred * centred, {2, 3}, true) + eps);
  if (inputs.size() > 1) y = y * reshape(inputs[1], {groups, members, 1});
  if (inputs.size() > 2) y = y + reshape(inputs[2], {groups, members, 1});
  return {reshape(y, x.shape())};
}

}  // namespace lockstep::ops
