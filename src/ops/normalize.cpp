#include "lockstep/ops/normalize.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/conv2d.hpp"

namespace lockstep::ops {

std::vector<TensorType> Normalize::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  expect(inputs[0].dtype == DType::u8 && x.size() > 1, "a batch of bytes is normalised");
  expect(channels.size() == 1 || std::ssize(channels) == x[1], "there is a scale for each channel, or one for all");
  return {{.shape = x}};
}

void Normalize::apply(const Shape& shape, const uint8_t* x, float* y) const {
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    for (const ChannelScale scale : channels) {
      for (int64_t left = plane_size(shape); left > 0; --left) *y++ = scale.normalize(*x++);
    }
  }
}

bool only_convolutions(std::span<const std::string_view> readers) {
  const auto convolves = [](std::string_view kind) {
    return kind == Conv2d::name || kind == Conv2dWeightGradient::name;
  };
  return !readers.empty() && std::ranges::all_of(readers, convolves);
}

}  // namespace lockstep::ops
