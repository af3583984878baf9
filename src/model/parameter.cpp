#include "lockstep/model/parameter.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

HostTensor transposed(const HostTensor& matrix) {
  constexpr int64_t tile = 32;  // Whole rows would miss the cache at every write.
  const int64_t rows = matrix.type.shape[0];
  const int64_t columns = matrix.type.shape[1];
  HostTensor result = HostTensor::zeros(matrix.name, {.shape = {columns, rows}});
  const std::span from = matrix.values<float>();
  const std::span to = result.values<float>();
  for (int64_t first = 0; first < rows; first += tile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + tile, rows); ++row) {
        to[(column * rows) + row] = from[(row * columns) + column];
      }
    }
  }
  return result;
}

double draw(Initializer::Kind kind, uint64_t key, uint64_t index) {
  if (kind == Initializer::Kind::uniform) return (2 * random_uniform(key, index)) - 1;
  return kind == Initializer::Kind::normal ? random_normal(key, index) : 1;
}

/// Calls `visit` with the values of a tensor of integers or bools.
template <typename Visit>
void visit_integers(HostTensor& tensor, const Visit& visit) {
  if (tensor.type.dtype == DType::i64) return visit(tensor.values<int64_t>());
  if (tensor.type.dtype == DType::i32) return visit(tensor.values<int32_t>());
  visit(tensor.values<uint8_t>());
}

}  // namespace

TensorType Parameter::stored_type() const {
  if (stored_as == StoredAs::integer) return {.dtype = DType::i64};
  if (stored_as == StoredAs::transpose) return {.shape = {shape[1], shape[0]}};
  return {.shape = shape, .dtype = stored_dtype};
}

HostTensor initial_value(const Parameter& parameter, uint64_t seed) {
  HostTensor tensor = HostTensor::zeros(parameter.name, parameter.stored_type());
  if (parameter.stored_as == StoredAs::integer) return tensor;
  const uint64_t key = random_bits(random_key(seed, RandomPurpose::initialisation),
                                   hash_bytes(std::as_bytes(std::span(parameter.name))));
  const std::span values = tensor.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(parameter.initializer.scale * draw(parameter.initializer.kind, key, i));
  }
  if (const std::optional<int64_t> row = parameter.initializer.zero_row) {
    std::ranges::fill(values.subspan(*row * parameter.shape.back(), parameter.shape.back()), 0.0F);
  }
  return tensor;
}

HostTensor to_stored(const Parameter& parameter, HostTensor tensor) {
  if (parameter.stored_as == StoredAs::transpose) return transposed(tensor);
  if (parameter.stored_type().dtype == DType::f32) return tensor;
  HostTensor stored = HostTensor::zeros(tensor.name, parameter.stored_type());
  visit_integers(stored, [&]<typename Integer>(std::span<Integer> values) {
    std::ranges::transform(tensor.values<float>(), values.begin(),
                           [](float value) { return static_cast<Integer>(std::llround(value)); });
  });
  return stored;
}

HostTensor from_stored(const Parameter& parameter, HostTensor tensor) {
  if (parameter.stored_as == StoredAs::transpose) return transposed(tensor);
  if (tensor.type.dtype == DType::f32) return tensor;
  HostTensor floats = HostTensor::zeros(tensor.name, {.shape = parameter.shape});
  visit_integers(tensor, [&](auto values) {
    std::ranges::transform(values, floats.values<float>().begin(),
                           [](auto value) { return static_cast<float>(value); });
  });
  return floats;
}

}  // namespace lockstep
