#pragma once

#include <utility>

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// One channel's part of torchvision's `ToTensor` and `Normalize`.
struct ChannelScale {
  float mean = 0;
  float deviation = 1;

  /// Every back end gives these very bits, so a run is the same whether its inputs travel as bytes or as floats.
  float normalize(uint8_t byte) const { return ((static_cast<float>(byte) / 255) - mean) / deviation; }
  bool operator==(const ChannelScale&) const = default;
};

/// (x u8[n, c, ...]) → f32, (x / 255 − mean) / deviation. It has a scale for each channel, or one for all.
struct Normalize : NamedOp<Normalize> {
  static constexpr std::string_view name = "normalize";
  explicit Normalize(std::vector<ChannelScale> scales) : channels(std::move(scales)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  /// How many neighbours in row-major order share a scale.
  int64_t plane_size(const Shape& x) const { return element_count(x) / x[0] / std::ssize(channels); }
  /// On the host.
  void apply(const Shape& shape, const uint8_t* x, float* y) const;

  std::vector<ChannelScale> channels;
};

/// Whether there are `readers`, and all are convolutions or their weights' gradients.
bool only_convolutions(std::span<const std::string_view> readers);

}  // namespace lockstep::ops
