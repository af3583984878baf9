#include "setup/self_check/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace lockstep::self_check {
namespace {

constexpr double largest_value = 1e30;

float pattern_at(uint64_t index, uint64_t seed) {
  uint64_t bits = index + (seed * 1'000'003);
  for (int round = 0; round < 2; ++round) {
    bits = (bits & 0x7FFFFFFFU) * 0x45D9F3BU;
    bits ^= bits >> 23U;
  }
  const float size = (static_cast<float>((bits >> 9U) & 1023U) / 1024) + 0.5F;
  return ((bits >> 19U) & 1U) == 1 ? size : -size;
}

}  // namespace

Sketch sketch_of(std::span<const float> values) {
  Sketch sums{};
  for (size_t first = 0; first < values.size(); first += sums.size()) {
    const double weight = pattern_at(first / sums.size(), 0);
    for (size_t column = 0; column < std::min(sums.size(), values.size() - first); ++column) {
      const double value = values[first + column];
      sums[column] += std::abs(value) > largest_value ? 0 : weight * value;
    }
  }
  return sums;
}

double norm(const Sketch& sketch) {
  return std::sqrt(std::inner_product(sketch.begin(), sketch.end(), sketch.begin(), 0.0));
}

double distance(const Sketch& a, const Sketch& b) {
  Sketch difference{};
  std::ranges::transform(a, b, difference.begin(), std::minus());
  return norm(difference);
}

HostTensor pattern(const Shape& shape, uint64_t seed, double scale) {
  HostTensor tensor = HostTensor::zeros("", {.shape = shape});
  uint64_t index = 0;
  for (float& value : tensor.values<float>()) value = pattern_at(index++, seed) * static_cast<float>(scale);
  return tensor;
}

HostTensor filling(const Shape& shape) {
  const int64_t row = shape.size() > 1 ? element_count(Shape(shape.begin() + 1, shape.end())) : 1;
  return pattern(shape, 0, 0.1 / std::sqrt(static_cast<double>(row)));
}

}  // namespace lockstep::self_check
