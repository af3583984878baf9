#include "data/arrays/element_type.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace lockstep {
namespace {

struct Boolean {
  uint8_t byte;
  explicit operator float() const { return byte != 0 ? 1 : 0; }
};

/// IEEE 754 binary16.
struct Half {
  uint16_t bits;
  explicit operator float() const {
    const uint32_t sign = (bits & 0x8000U) << 16U;
    const uint32_t rest = (bits & 0x7FFFU) << 13U;
    if ((bits & 0x7C00U) == 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | rest);
    // Subnormals go by way of an integer, since the thread may be set to read subnormal floats as zero.
    const float magnitude = (bits & 0x7C00U) == 0 ? static_cast<float>(bits & 0x3FFU) * 0x1p-24F
                                                  : std::bit_cast<float>(rest + ((127U - 15U) << 23U));
    return sign != 0 ? -magnitude : magnitude;
  }
};

template <typename T, bool Swapped, typename Value>
Value load(const std::byte* element) {
  T value;
  if constexpr (Swapped) {
    std::reverse_copy(element, element + sizeof(T), reinterpret_cast<std::byte*>(&value));
  } else {
    std::memcpy(&value, element, sizeof(T));
  }
  return static_cast<Value>(static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(value));
}

template <typename T, bool Swapped, typename Value>
void decode(const std::byte* first, size_t stride, std::span<Value> into) {
  // The usual case stands apart so that it is vectorised.
  if (stride == sizeof(T)) {
    for (size_t i = 0; i < into.size(); ++i) into[i] = load<T, Swapped, Value>(first + (i * sizeof(T)));
  } else {
    for (size_t i = 0; i < into.size(); ++i) into[i] = load<T, Swapped, Value>(first + (i * stride));
  }
}

template <typename T>
ElementType describe(std::string_view code, std::endian byte_order) {
  const bool swapped = sizeof(T) > 1 && byte_order != std::endian::native;
  return {.code = code,
          .size = sizeof(T),
          .byte_order = swapped ? byte_order : std::endian::native,
          .decode = swapped ? decode<T, true, float> : decode<T, false, float>,
          .decode_doubles = swapped ? decode<T, true, double> : decode<T, false, double>};
}

}  // namespace

std::optional<ElementType> find_element_type(std::string_view code, std::endian byte_order) {
  static_assert(sizeof(long double) == 16, "NumPy's f16 is the machine's long double");
  const std::array types{
      describe<Boolean>("b1", byte_order),      describe<uint8_t>("u1", byte_order),
      describe<uint16_t>("u2", byte_order),     describe<uint32_t>("u4", byte_order),
      describe<uint64_t>("u8", byte_order),     describe<int8_t>("i1", byte_order),
      describe<int16_t>("i2", byte_order),      describe<int32_t>("i4", byte_order),
      describe<int64_t>("i8", byte_order),      describe<Half>("f2", byte_order),
      describe<float>("f4", byte_order),        describe<double>("f8", byte_order),
      describe<long double>("f16", byte_order),
  };
  const auto* found = std::ranges::find(types, code, &ElementType::code);
  return found != types.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace lockstep
