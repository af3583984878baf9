#include "comm/sum.hpp"

#include <bit>
#include <cmath>

#include "support/catch.hpp"

namespace lockstep {
namespace {

TEST_CASE("the parts of a slice cover it exactly, in whole values") {
  const size_t bytes = GENERATE(0, 8, 64, 72, 1000, 1 << 20);
  const int parts = GENERATE(1, 2, 3, 7);
  size_t next = 24;
  for (int index = 0; index < parts; ++index) {
    const Slice part = part_of({.offset = 24, .bytes = bytes}, index, parts);
    CHECK(part.offset == next);
    CHECK(part.bytes % 8 == 0);
    CHECK(part.bytes <= bytes / parts + 128);
    next += part.bytes;
  }
  CHECK(next == 24 + bytes);
}

TEST_CASE("bf16 rounds to the nearest and ties to even, and keeps what is not finite") {
  const auto through_bf16 = [](float value) {
    std::vector<float> values(17, value);
    std::vector<uint16_t> narrowed(values.size());
    narrow_to_bf16(values, narrowed.data());
    widen_from_bf16(narrowed.data(), values);
    CHECK(std::bit_cast<uint32_t>(values.front()) == std::bit_cast<uint32_t>(values.back()));
    return values.front();
  };
  // Between 256 and 512, bf16 has the even numbers.
  CHECK(through_bf16(256.9F) == 256);
  CHECK(through_bf16(257) == 256);
  CHECK(through_bf16(257.1F) == 258);
  CHECK(through_bf16(-259) == -260);
  CHECK(through_bf16(-INFINITY) == -INFINITY);
  CHECK(std::isnan(through_bf16(std::bit_cast<float>(0x7F800001U))));
  CHECK(std::isnan(through_bf16(std::bit_cast<float>(0x7FFFFFFFU))));
}

}  // namespace
}  // namespace lockstep
