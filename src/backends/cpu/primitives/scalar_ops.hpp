#pragma once

#include <array>
#include <cstdint>

#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cpu {

/// The lanes of the widest vector. Instructions run on a multiple of this many elements, so they need no tails.
inline constexpr int64_t widest_vector = 16;

/// A register's values for a block of elements.
struct RegisterValues {
  const uint32_t* words = nullptr;
  /// They are all equal, and only the first `widest_vector` are stored.
  bool is_uniform = true;
};

/// Runs an instruction that has operands. `results` may be one of them.
void run_instruction(const RegisterInstruction& instruction, const std::array<RegisterValues, 3>& operands,
                     int64_t count, uint32_t* results);

}  // namespace lockstep::cpu
