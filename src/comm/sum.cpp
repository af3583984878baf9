#include "comm/sum.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

constexpr size_t cache_line = 64;

// These loops wait for other cores' caches, so the vectors that every x86-64 and Arm core has are wide enough.
using Floats [[gnu::vector_size(16)]] = float;
using Doubles [[gnu::vector_size(16)]] = double;
using Integers [[gnu::vector_size(16)]] = uint64_t;

template <typename Value>
Value load(const std::byte* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Goes on from `offset` for as long as `Count` values fit before `end`, and returns where it has stopped.
template <typename Value, size_t Count>
size_t add_blocks(std::span<std::byte* const> terms, std::span<std::byte* const> results, size_t offset, size_t end) {
  for (; offset + Count * sizeof(Value) <= end; offset += Count * sizeof(Value)) {
    std::array<Value, Count> sums;
#pragma GCC unroll 8
    for (size_t i = 0; i < Count; ++i) sums[i] = load<Value>(terms.front() + offset + i * sizeof(Value));
    for (const std::byte* term : terms.subspan(1)) {
#pragma GCC unroll 8
      for (size_t i = 0; i < Count; ++i) sums[i] += load<Value>(term + offset + i * sizeof(Value));
    }
    for (std::byte* result : results) {
#pragma GCC unroll 8
      for (size_t i = 0; i < Count; ++i) std::memcpy(result + offset + i * sizeof(Value), &sums[i], sizeof(Value));
    }
  }
  return offset;
}

template <typename Vector, typename Scalar>
void add_slice(std::span<std::byte* const> terms, std::span<std::byte* const> results, Slice slice) {
  const size_t end = slice.offset + slice.bytes;
  add_blocks<Scalar, 1>(terms, results, add_blocks<Vector, 8>(terms, results, slice.offset, end), end);
}

// In blocks of a fixed length, which compilers vectorise at -O2.
template <typename From, typename To, typename Convert>
void convert_all(const From* __restrict from, To* __restrict to, size_t count, Convert convert) {
  constexpr size_t block = 16;
  size_t done = 0;
  for (; done + block <= count; done += block) {
    for (size_t i = 0; i < block; ++i) to[done + i] = convert(from[done + i]);
  }
  for (; done < count; ++done) to[done] = convert(from[done]);
}

}  // namespace

Slice part_of(Slice whole, int index, int parts) {
  const size_t lines = divide_up(whole.bytes, cache_line);
  const auto start = [&](int part) { return std::min(lines * part / parts * cache_line, whole.bytes); };
  return {.offset = whole.offset + start(index), .bytes = start(index + 1) - start(index)};
}

Slice overlap(Slice one, Slice other) {
  const size_t begin = std::max(one.offset, other.offset);
  const size_t end = std::min(one.offset + one.bytes, other.offset + other.bytes);
  return {.offset = begin, .bytes = std::max(begin, end) - begin};
}

void add_up(std::span<std::byte* const> terms, std::span<std::byte* const> results, Slice slice, DType dtype) {
  if (dtype == DType::f32) return add_slice<Floats, float>(terms, results, slice);
  if (dtype == DType::f64) return add_slice<Doubles, double>(terms, results, slice);
  expect(dtype == DType::i64, "only f32, f64 and i64 are all-reduced");
  add_slice<Integers, uint64_t>(terms, results, slice);
}

void narrow_to_bf16(std::span<const float> values, uint16_t* narrowed) {
  convert_all(values.data(), narrowed, values.size(), [](float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    // Rounding could carry a NaN's payload into the sign, or leave only the bits of infinity.
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return static_cast<uint16_t>((is_nan ? bits | 0x00400000 : bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
  });
}

void widen_from_bf16(const uint16_t* narrowed, std::span<float> values) {
  convert_all(narrowed, values.data(), values.size(),
              [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); });
}

}  // namespace lockstep
