#include "lockstep/ops/window.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

void require_image(const Shape& input) {
  if (input.size() == 4) return;
  refuse("needs an input of [batch, channels, height, width], but gets {}{}", to_batch_string(input),
         input.size() == 3 ? "\n  For grey images, give the data a channel axis of size 1." : "");
}

Extent window_positions(const Window& window, const Shape& image) {
  require_image(image);
  Extent positions{};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t reach = (window.dilation[axis] * (window.size[axis] - 1)) + 1;
    const int64_t room = image[2 + axis] + (2 * window.padding[axis]);
    if (reach > room) {
      refuse("has a {}×{} window, which does not fit in its input {}\n  Make the kernel smaller, or pad, or pool less.",
             window.size[0], window.size[1], to_batch_string(image));
    }
    positions[axis] = ((room - reach) / window.stride[axis]) + 1;
  }
  return positions;
}

}  // namespace lockstep::ops
