#pragma once

#include <cstdint>

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// Where each of s samples lies in one row of packed tokens. A token that is in none is filler.
struct Sequences {
  ValueId starts = 0;   ///< i32 [s + 1], ascending from 0. A sample ends at or before the next start.
  ValueId lengths = 0;  ///< i32 [s], each at least 1, as cuDNN needs.
  int64_t longest = 0;  ///< No length is more.
};

}  // namespace lockstep::ops
