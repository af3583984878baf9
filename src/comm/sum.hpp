#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// A range of memory, in bytes from some start.
struct Slice {
  size_t offset = 0;
  size_t bytes = 0;
};

/// Part `index` of `whole`, cut into `parts` that differ by at most a cache line. Some may be empty.
Slice part_of(Slice whole, int index, int parts);

/// The bytes that are in both. There may be none.
Slice overlap(Slice one, Slice other);

/// Adds up `slice` of all `terms` in their order, and stores it in the same slice of all `results`, which may be among
/// the terms. Integers wrap around.
void add_up(std::span<std::byte* const> terms, std::span<std::byte* const> results, Slice slice, DType dtype);

/// Rounds to the nearest, and ties to even. A NaN stays one.
void narrow_to_bf16(std::span<const float> values, uint16_t* narrowed);
void widen_from_bf16(const uint16_t* narrowed, std::span<float> values);

}  // namespace lockstep
