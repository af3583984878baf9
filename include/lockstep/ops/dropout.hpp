#pragma once

#include "lockstep/core/random.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (x [n, ...], each sample's random key, i64 [n]) → x times `scale()` where kept, and times 0 elsewhere.
/// The mask is never stored: the gradient is the same op on dy.
struct Dropout : NamedOp<Dropout> {
  static constexpr std::string_view name = "dropout";
  Dropout(double probability, uint64_t layer_index) : p(probability), layer(layer_index) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  uint32_t threshold() const { return static_cast<uint32_t>(p * 0x1p32); }
  float scale() const { return static_cast<float>(1 / (1 - p)); }

  double p;  ///< In [0, 1).
  uint64_t layer;
};

/// `mask_key` is `random_bits(sample's key, layer)`, and `index` counts the sample's elements in row-major order.
LOCKSTEP_HOST_DEVICE constexpr bool dropout_keeps(uint64_t mask_key, uint32_t index, uint32_t threshold) {
  return random_bits32(mask_key, index) >= threshold;
}

}  // namespace lockstep::ops
