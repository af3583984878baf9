#include "lockstep/core/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace lockstep {

void add_to_sketch(Sketch& sketch, std::span<const float> values, size_t first_row, double largest) {
  for (size_t first = 0; first < values.size(); first += sketch_width) {
    const double weight = pattern_at(first_row + (first / sketch_width), 0);
    for (size_t column = 0; column < std::min(sketch_width, values.size() - first); ++column) {
      const double value = values[first + column];
      sketch[column] += std::abs(value) > largest ? 0 : weight * value;
    }
  }
}

double norm(const Sketch& sketch) {
  return std::sqrt(std::inner_product(sketch.begin(), sketch.end(), sketch.begin(), 0.0));
}

double distance(const Sketch& a, const Sketch& b) {
  Sketch difference{};
  std::ranges::transform(a, b, difference.begin(), std::minus());
  return norm(difference);
}

float pattern_at(uint64_t index, uint64_t seed) {
  uint64_t bits = index + (seed * 1'000'003);
  for (int round = 0; round < 2; ++round) {
    bits = (bits & 0x7FFFFFFFU) * 0x45D9F3BU;
    bits ^= bits >> 23U;
  }
  const float size = (static_cast<float>((bits >> 9U) & 1023U) / 1024) + 0.5F;
  return ((bits >> 19U) & 1U) == 1 ? size : -size;
}

}  // namespace lockstep
