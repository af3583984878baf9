#pragma once

// PyTorch's random functions. A number depends on its sample's key, on the op and on its place within the sample. So it
// is the same however a batch is split.

#include <cstdint>

#include "lockstep/core/random.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// (keys, i64 [n]) → f32 [n, width], by `uniform_element`
struct Uniform : NamedOp<Uniform> {
  static constexpr std::string_view name = "uniform";
  Uniform(int64_t values_per_key, uint64_t op_number) : width(values_per_key), op(op_number) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  int64_t width;
  uint64_t op;
};

/// `key` is `random_bits(the row's key, op)`. The result is the middle of one of 2²³ equal parts of (0, 1), so neither
/// its logarithm nor that of its complement is infinite.
LOCKSTEP_HOST_DEVICE constexpr float uniform_element(uint64_t key, uint32_t index) {
  return (static_cast<float>(random_bits32(key, index) >> 9U) + 0.5F) * 0x1p-23F;
}

/// The random numbers of one op. Two draws from the same source are not independent.
struct RandomSource {
  Tensor keys;         ///< i64 [n]: each sample's, or the step's alone for a tensor without a batch axis.
  uint64_t op = 0;     ///< Tells a model's ops apart.
  int64_t stride = 0;  ///< From one sample to the next, in row-major elements. 0 if samples are outermost.

  /// An independent source, for an op that draws several times.
  RandomSource stream(uint64_t index) const { return {.keys = keys, .op = random_bits(op, index), .stride = stride}; }
};

Tensor rand(const RandomSource& source, const Shape& shape);
Tensor randn(const RandomSource& source, const Shape& shape);
Tensor randint(const RandomSource& source, const Shape& shape, int64_t low, int64_t high);  ///< i32, below `high`.
Tensor exponential(const RandomSource& source, const Shape& shape);                         ///< Of rate 1.
Tensor bernoulli(const RandomSource& source, const Shape& shape, Operand p);                ///< Floats, 0 or 1.

/// `p` is from 0 to 1.
Tensor dropout(Tensor x, double p, const RandomSource& source);
/// Dropout for SELU, which keeps the mean and the variance. `mask` is a shape that broadcasts to that of `x`.
Tensor alpha_dropout(Tensor x, double p, const RandomSource& source, const Shape& mask);

}  // namespace lockstep::ops
