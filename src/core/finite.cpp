#include "lockstep/core/finite.hpp"

#include <bit>
#include <cstdint>

namespace lockstep {

bool all_finite(std::span<const float> values) {
  // With no branch and no early end, the compiler vectorises it.
  constexpr uint32_t exponent = 0x7F80'0000;
  uint32_t found = 0;
  for (const float value : values) found |= (std::bit_cast<uint32_t>(value) & exponent) == exponent ? 1U : 0U;
  return found == 0;
}

}  // namespace lockstep
