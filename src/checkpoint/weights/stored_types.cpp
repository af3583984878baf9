#include "checkpoint/weights/stored_types.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "lockstep/core/float16.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

uint16_t bf16_bits(float value) { return to_bf16(value).bits; }

template <typename From, typename To>
To cast_integer(From value) {
  return static_cast<To>(value);
}

void copy(std::span<const std::byte> stored, std::span<std::byte> into) { std::ranges::copy(stored, into.begin()); }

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
  return {name, sizeof(Integer), DType::i32, each<Integer, cast_integer<Integer, int32_t>>,
          each<int32_t, cast_integer<int32_t, Integer>>};
}

// The first row with a given `dtype` is the one that is written by default.
constexpr auto stored_types = std::to_array<StoredType>({
    {"F32", 4, DType::f32, copy},
    {"F64", 8, DType::f64, copy},
    {"I32", 4, DType::i32, copy},
    {"I64", 8, DType::i64, copy},
    {"BOOL", 1, DType::boolean, copy},
    {"F16", 2, DType::f32, each<uint16_t, from_f16>, each<float, to_f16>},
    {"BF16", 2, DType::f32, each<uint16_t, from_bf16>, each<float, bf16_bits>},
    small_integer<int16_t>("I16"),
    small_integer<int8_t>("I8"),
    small_integer<uint8_t>("U8"),
});

}  // namespace

const StoredType* find_stored_type(std::string_view name) {
  const auto* found = std::ranges::find(stored_types, name, &StoredType::name);
  return found != stored_types.end() ? found : nullptr;
}

std::string_view stored_name_of(DType dtype) {
  return std::ranges::find(stored_types, dtype, &StoredType::dtype)->name;
}

}  // namespace lockstep
