#include "setup/self_check/sketch.hpp"

#include <cmath>

namespace lockstep::self_check {

Sketch sketch_of(std::span<const float> values) {
  constexpr double largest_value = 1e30;
  Sketch sums{};
  add_to_sketch(sums, values, 0, largest_value);
  return sums;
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
