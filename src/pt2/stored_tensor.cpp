#include "pt2/stored_tensor.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/core/float16.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep::pt2 {
namespace {

// Through memcpy, since an archive that was zipped again promises no alignment.
template <typename Stored, typename Convert>
std::vector<std::byte> converted(const std::vector<std::byte>& bytes, const Convert& convert) {
  using Result = decltype(convert(Stored{}));
  const size_t count = bytes.size() / sizeof(Stored);
  std::vector<std::byte> results(count * sizeof(Result));
  for (size_t index = 0; index < count; ++index) {
    Stored stored{};
    std::memcpy(&stored, &bytes[index * sizeof stored], sizeof stored);
    const Result result = convert(stored);
    std::memcpy(&results[index * sizeof result], &result, sizeof result);
  }
  return results;
}

}  // namespace

size_t element_size(ScalarType type) {
  static constexpr std::array<size_t, 10> sizes{1, 1, 2, 4, 8, 2, 2, 4, 8, 1};
  return sizes.at(static_cast<size_t>(type));
}

std::optional<int64_t> end_of(const StoredTensor& tensor) {
  int64_t last = tensor.offset;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 0) return 0;
    int64_t span = 0;
    if (__builtin_mul_overflow(tensor.shape[axis] - 1, tensor.strides[axis], &span) ||
        __builtin_add_overflow(last, span, &last) || last > (int64_t{1} << 53U)) {
      return std::nullopt;
    }
  }
  return last + 1;
}

bool StoredTensor::is_tied_to(const StoredTensor& other) const {
  return overlaps(other) && dtype == other.dtype && offset == other.offset && shape == other.shape &&
         strides == other.strides;
}

bool StoredTensor::overlaps(const StoredTensor& other) const {
  const auto starts_before_end = [](const StoredTensor& a, const StoredTensor& b) {
    return a.offset * element_size(a.dtype) < end_of(b).value_or(0) * element_size(b.dtype);
  };
  return storage == other.storage && starts_before_end(*this, other) && starts_before_end(other, *this);
}

std::vector<std::byte> row_major_bytes(const StoredTensor& tensor, std::span<const std::byte> storage) {
  const size_t width = element_size(tensor.dtype);
  std::vector<std::byte> bytes(element_count(tensor.shape) * width);

  // The last axes that are dense are copied as one run.
  size_t axes = tensor.shape.size();
  int64_t run = 1;
  while (axes > 0 && (tensor.shape[axes - 1] == 1 || tensor.strides[axes - 1] == run)) run *= tensor.shape[--axes];

  Shape position(axes, 0);
  int64_t offset = tensor.offset;
  for (size_t done = 0; done < bytes.size(); done += run * width) {
    std::memcpy(&bytes[done], &storage[offset * width], run * width);
    for (size_t axis = axes; axis-- > 0;) {
      offset += tensor.strides[axis];
      if (++position[axis] < tensor.shape[axis]) break;
      offset -= std::exchange(position[axis], 0) * tensor.strides[axis];
    }
  }
  return bytes;
}

std::vector<std::byte> to_graph_dtype(ScalarType type, std::vector<std::byte> bytes, const std::string& what) {
  const auto narrowed = [&](int64_t value) {
    if (!std::in_range<int32_t>(value)) refuse("{} holds {}, but lockstep's integers have 32 bits", what, value);
    return static_cast<int32_t>(value);
  };
  switch (type) {
    case ScalarType::u8: return converted<uint8_t>(bytes, narrowed);
    case ScalarType::i8: return converted<int8_t>(bytes, narrowed);
    case ScalarType::i16: return converted<int16_t>(bytes, narrowed);
    case ScalarType::i64: return converted<int64_t>(bytes, narrowed);
    case ScalarType::f16: return converted<uint16_t>(bytes, from_f16);
    case ScalarType::bf16: return converted<Bf16>(bytes, to_float);
    case ScalarType::f64: return converted<double>(bytes, [](double value) { return static_cast<float>(value); });
    case ScalarType::boolean: return converted<uint8_t>(bytes, [](uint8_t value) { return value != 0; });
    default: return bytes;
  }
}

}  // namespace lockstep::pt2
