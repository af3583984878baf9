#include "checkpoint/weights/stored_types.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "lockstep/core/float16.hpp"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

template <typename Integer>
int32_t from_integer(Integer value) {
  return int32_t{value};
}

void copy(std::span<const std::byte> stored, std::span<std::byte> into) { std::ranges::copy(stored, into.begin()); }

// Through memcpy, since the format promises no alignment.
template <typename Stored, auto convert = from_integer<Stored>>
void widen(std::span<const std::byte> stored, std::span<std::byte> into) {
  for (size_t i = 0; i < stored.size() / sizeof(Stored); ++i) {
    Stored narrow{};
    std::memcpy(&narrow, &stored[i * sizeof narrow], sizeof narrow);
    const auto wide = convert(narrow);
    std::memcpy(&into[i * sizeof wide], &wide, sizeof wide);
  }
}

// The first row with a given `dtype` is the one that is written.
constexpr auto stored_types = std::to_array<StoredType>({
    {"F32", 4, DType::f32, copy},
    {"F64", 8, DType::f64, copy},
    {"I32", 4, DType::i32, copy},
    {"I64", 8, DType::i64, copy},
    {"F16", 2, DType::f32, widen<uint16_t, from_f16>},
    {"BF16", 2, DType::f32, widen<uint16_t, from_bf16>},
    {"I16", 2, DType::i32, widen<int16_t>},
    {"I8", 1, DType::i32, widen<int8_t>},
    {"U8", 1, DType::i32, widen<uint8_t>},
    {"BOOL", 1, DType::i32, widen<uint8_t>},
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
