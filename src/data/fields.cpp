#include "lockstep/data/fields.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/core/error.hpp"

namespace lockstep {

size_t SampleSpec::target_index() const { return std::ranges::find_if(fields, &Field::is_target) - fields.begin(); }

const TensorType& SampleSpec::target() const {
  expect(has_target(), "the samples have a target");
  return fields[target_index()].type;
}

size_t SampleSpec::bytes() const {
  size_t sum = 0;
  for (const Field& field : fields) sum += field.type.bytes();
  return sum;
}

bool SampleSpec::is_image(size_t field) const {
  const Field& input = fields[field];
  return !input.is_target && input.type.dtype != DType::i32 && (inputs().size() == 1 || input.type.shape.size() == 3);
}

SampleSpec input_and_target(TensorType input, TensorType target, int64_t ids) {
  return {{{.name = default_input_name, .type = std::move(input), .ids = ids},
           {.name = default_target_name, .type = std::move(target), .is_target = true}}};
}

SampleArrays::SampleArrays(const SampleSpec& spec, int64_t samples) {
  for (const Field& field : spec.fields) {
    const TensorType all{.shape = batched(samples, field.type.shape), .dtype = field.type.dtype};
    arrays_.push_back({.sample_bytes = field.type.bytes(), .bytes = std::vector<std::byte>(all.bytes())});
  }
}

std::span<std::byte> SampleArrays::rows(size_t field, int64_t first, int64_t count) {
  Array& array = arrays_[field];
  return std::span(array.bytes).subspan(first * array.sample_bytes, count * array.sample_bytes);
}

std::span<const std::byte> SampleArrays::rows(size_t field, int64_t first, int64_t count) const {
  const Array& array = arrays_[field];
  return std::span(array.bytes).subspan(first * array.sample_bytes, count * array.sample_bytes);
}

SampleBuffers SampleArrays::sample(int64_t row) {
  thread_local std::vector<std::span<std::byte>> buffers;
  buffers.resize(fields());
  for (size_t field = 0; field < fields(); ++field) buffers[field] = rows(field, row, 1);
  return buffers;
}

}  // namespace lockstep
