#include "lockstep/core/lazy_tensor.hpp"

#include <cmath>
#include <limits>

#include "lockstep/core/float16.hpp"
#include "lockstep/core/hash.hpp"
#include "support/catch.hpp"

namespace lockstep {

TEST_CASE("every finite half is what IEEE 754 defines, and a tie rounds to the even one") {
  int wrong = 0;
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits / 1024;
    const float value =
        std::ldexp(static_cast<float>((bits % 1024) + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
    const float tie = value + std::ldexp(1.0F, std::max(exponent, 1) - 26);
    const bool is_right = from_f16(bits) == value && from_f16(bits + 0x8000) == -value && to_f16(value) == bits &&
                          to_f16(tie) == bits + (bits % 2) && to_f16(std::nextafter(tie, 1e9F)) == bits + 1;
    wrong += is_right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a lazy tensor of several pieces keeps its values through either precision of 16 bits") {
  const Precision precision = GENERATE(Precision::bf16, Precision::fp16);
  HostTensor whole = HostTensor::zeros("w", {.shape = {(LazyTensor::piece_bytes / 2) + 3}});
  int next = 0;
  for (float& value : whole.values<float>()) value = static_cast<float>(next++ % 251);
  const LazyTensor narrow = LazyTensor(whole).in(precision).in_memory();
  CHECK(narrow.bytes() == whole.bytes.size() / 2);
  CHECK((narrow.load() == whole));
  CHECK(narrow.in(Precision::fp32).hash() == hash_bytes(whole.bytes));
  CHECK(narrow.is_finite());

  whole.values<float>().back() = -std::numeric_limits<float>::infinity();
  CHECK_FALSE(LazyTensor(whole).in(precision).is_finite());
  CHECK_FALSE(narrow.has_values_of(whole));
}

}  // namespace lockstep
