#include "checkpoint/weights/stored_types.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

template <typename From, typename To>
To cast_integer(From value) {
  return static_cast<To>(value);
}

// Through memcpy, since the format promises no alignment.
template <typename From, auto convert>
void each(std::span<const std::byte> from, std::span<std::byte> into) {
  for (size_t i = 0; i < from.size() / sizeof(From); ++i) {
    From value{};
    std::memcpy(&value, &from[i * sizeof value], sizeof value);
    const auto converted = convert(value);
    std::memcpy(&into[i * sizeof converted], &converted, sizeof converted);
  }
}

template <typename Integer>
constexpr StoredType small_integer(std::string_view name) {
  return {name,
          sizeof(Integer),
          DType::i32,
          Precision::fp32,
          each<Integer, cast_integer<Integer, int32_t>>,
          each<int32_t, cast_integer<int32_t, Integer>>};
}

// The first row with a given `dtype` is the one that is written by default.
constexpr auto stored_types = std::to_array<StoredType>({
    {"F32", 4, DType::f32},
    {"F64", 8, DType::f64},
    {"I32", 4, DType::i32},
    {"I64", 8, DType::i64},
    {"BOOL", 1, DType::boolean},
    {"F16", 2, DType::f32, Precision::fp16},
    {"BF16", 2, DType::f32, Precision::bf16},
    small_integer<int16_t>("I16"),
    small_integer<int8_t>("I8"),
    small_integer<uint8_t>("U8"),
});

}  // namespace

const StoredType* find_stored_type(std::string_view name) {
  const auto* found = std::ranges::find(stored_types, name, &StoredType::name);
  return found != stored_types.end() ? found : nullptr;
}

std::string_view stored_name_of(DType dtype, Precision precision) {
  const auto fits = [&](const StoredType& type) { return type.dtype == dtype && type.precision == precision; };
  return std::ranges::find_if(stored_types, fits)->name;
}

}  // namespace lockstep
