#include "lockstep/ops/random.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/dropout.hpp"

namespace lockstep::ops {
namespace {

// A tensor's elements as [outer, samples, inner]. A size such as batch + 1 cannot be divided among the samples.
std::optional<Shape> around_samples(const RandomSource& source, int64_t elements) {
  const int64_t samples = source.keys.numel();
  if (elements % samples != 0) return std::nullopt;
  const int64_t each = elements / samples;
  const int64_t inner = source.stride > 0 && samples > 1 && each % source.stride == 0 ? source.stride : each;
  return Shape{each / inner, samples, inner};
}

Tensor swap_outer_axes(Tensor x, const Shape& three_axes) {
  return three_axes[0] == 1 || three_axes[1] == 1 ? x : transpose(reshape(x, three_axes), 0, 1);
}

// `rows` has one row for each sample.
Tensor from_rows(Tensor rows, const Shape& around, const Shape& shape) {
  return reshape(swap_outer_axes(rows, {around[1], around[0], around[2]}), shape);
}

void check_probability(double p) {
  if (std::isnan(p) || p < 0 || p > 1) refuse("needs a probability from 0 to 1, but gets {}", p);
}

}  // namespace

std::vector<TensorType> Uniform::infer(std::span<const TensorType> inputs) const {
  expect(inputs[0].shape.size() == 1 && inputs[0].dtype == DType::i64, "random numbers come from a list of keys");
  if (width > std::numeric_limits<uint32_t>::max()) refuse("draws fewer than 2³² values a sample, but needs {}", width);
  return {{.shape = {inputs[0].shape[0], width}}};
}

Tensor rand(const RandomSource& source, const Shape& shape) {
  const int64_t elements = element_count(shape);
  const Tensor rows = call(Uniform(divide_up(elements, source.keys.numel()), source.op), {source.keys});
  if (const std::optional<Shape> around = around_samples(source, elements)) return from_rows(rows, *around, shape);
  return reshape(slice(reshape(rows, {-1}), 0, 0, elements), shape);
}

// The Box-Muller transform.
Tensor randn(const RandomSource& source, const Shape& shape) {
  const Tensor radius = sqrt(2 * exponential(source.stream(0), shape));
  return radius * cos(rand(source.stream(1), shape) * (2 * std::numbers::pi));
}

Tensor randint(const RandomSource& source, const Shape& shape, int64_t low, int64_t high) {
  // The remainder of a 31-bit number favours small values, by up to range / 2³¹.
  constexpr int64_t widest_range = int64_t{1} << 26U;
  if (low >= high) refuse("needs a lower bound below its upper one, but gets {} and {}", low, high);
  if (low < std::numeric_limits<int32_t>::min() || high > std::numeric_limits<int32_t>::max() ||
      high - low > widest_range) {
    refuse("draws among at most 2²⁶ integers of 32 bits, but needs those from {} to {}", low, high - 1);
  }
  const Tensor upper = cast(rand(source.stream(0), shape) * 0x1p23, DType::i32);
  const Tensor bits = (upper * 256) + cast(rand(source.stream(1), shape) * 0x1p8, DType::i32);
  return bits - (floor_divide(bits, high - low) * (high - low)) + low;
}

Tensor exponential(const RandomSource& source, const Shape& shape) { return -log(rand(source, shape)); }

Tensor bernoulli(const RandomSource& source, const Shape& shape, Operand p) {
  if (!p.tensor) check_probability(p.number);
  return cast(rand(source, shape) < p, DType::f32);
}

Tensor dropout(Tensor x, double p, const RandomSource& source) {
  check_probability(p);
  if (p == 0) return x;
  if (p == 1) return x * 0;
  const std::optional<Shape> around = around_samples(source, x.numel());
  if (!around) return x * (bernoulli(source, x.shape(), 1 - p) / (1 - p));
  const Dropout op(p, source.op);
  // Without a reshape, an image keeps its layout.
  if (around->front() == 1 && x.dim() > 0 && x.size(0) == source.keys.numel()) return call(op, {x, source.keys});
  const Tensor rows = reshape(swap_outer_axes(x, *around), {source.keys.numel(), -1});
  return from_rows(call(op, {rows, source.keys}), *around, x.shape());
}

Tensor alpha_dropout(Tensor x, double p, const RandomSource& source, const Shape& mask) {
  check_probability(p);
  if (p == 0) return x;
  if (p == 1) return x * 0;
  constexpr double saturation = 1.7580993408473766;  // −SELU(−∞)
  const double scale = 1 / std::sqrt(((saturation * saturation * p) + 1) * (1 - p));
  const Tensor kept = bernoulli(source, mask, 1 - p);
  return (x * (kept * scale)) + ((kept - (1 - p)) * (saturation * scale));
}

}  // namespace lockstep::ops
