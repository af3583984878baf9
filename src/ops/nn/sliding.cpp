#include "lockstep/ops/nn/sliding.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

int64_t Sliding::positions(int64_t length, bool ceil_mode) const {
  const int64_t room = length + (2 * padding) - reach() + (ceil_mode ? stride - 1 : 0);
  if (room < 0) refuse("has a window of {}, which does not fit in an axis of {}", reach(), length);
  const int64_t last = room / stride;
  return ceil_mode && source(last, 0) >= length ? last : last + 1;
}

Window window_of(std::span<const Sliding> axes) {
  const Sliding down = axes.size() > 1 ? axes[axes.size() - 2] : Sliding();
  const Sliding across = axes.back();
  return {.size = {down.size, across.size},
          .stride = {down.stride, across.stride},
          .padding = {down.padding, across.padding},
          .dilation = {down.dilation, across.dilation}};
}

}  // namespace lockstep::ops
