#include "backends/op_test/tensors.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep::test {

HostTensor tensor_of(const TensorType& type, std::span<const std::byte> values) {
  expect(values.size() == type.bytes(), "a test's values fill its tensor");
  return {.type = type, .bytes = {values.begin(), values.end()}};
}

HostTensor with(HostTensor tensor, const std::map<size_t, float>& changes) {
  const std::span<float> values = tensor.values<float>();
  for (const auto& [index, value] : changes) {
    expect(index < values.size(), "a test's change lies within its tensor");
    values[index] = value;
  }
  return tensor;
}

uint64_t RandomTensors::next_key() { return random_bits(0, made_++); }

HostTensor RandomTensors::uniform(const Shape& shape, float low, float high) {
  HostTensor tensor = HostTensor::zeros("", {.shape = shape});
  const uint64_t key = next_key();
  uint64_t index = 0;
  for (float& value : tensor.values<float>()) value = low + ((high - low) * random_uniform(key, index++));
  return tensor;
}

HostTensor RandomTensors::ties(const Shape& shape) {
  HostTensor tensor = uniform(shape, -1, 1.999F);
  for (float& value : tensor.values<float>()) value = std::floor(value);
  return tensor;
}

HostTensor RandomTensors::spaced(const Shape& shape) {
  HostTensor tensor = HostTensor::zeros("", {.shape = shape});
  const std::span<float> values = tensor.values<float>();
  const uint64_t key = next_key();
  const int64_t middle = std::ssize(values) / 2;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = (static_cast<float>(i - middle) + 0.5F) / 16;
    std::swap(values[i], values[random_bits(key, i) % (i + 1)]);
  }
  return tensor;
}

HostTensor RandomTensors::classes(const Shape& shape, int64_t count) {
  std::vector<int32_t> values(element_count(shape));
  const uint64_t key = next_key();
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int32_t>(random_bits(key, i) % count);
  return labels(shape, values);
}

HostTensor RandomTensors::keys(int64_t count) {
  std::vector<int64_t> values(count);
  for (int64_t& value : values) value = static_cast<int64_t>(next_key());
  return integers(values);
}

HostTensor RandomTensors::flat(std::span<const ops::Segment> segments, float low, float high) {
  HostTensor tensor = HostTensor::zeros("", {.shape = {segments.back().offset + segments.back().size}});
  for (const auto& [offset, size] : segments) {
    const HostTensor part = uniform({size}, low, high);
    std::ranges::copy(part.values<float>(), tensor.values<float>().begin() + offset);
  }
  return tensor;
}

}  // namespace lockstep::test
