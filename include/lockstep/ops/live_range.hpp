#pragma once

#include <limits>

namespace lockstep {

/// An activation passes a gradient on only while its input lies strictly between these. Past them, its slope is under
/// 1/5000 of its largest.
struct LiveRange {
  float above = -std::numeric_limits<float>::infinity();
  float below = std::numeric_limits<float>::infinity();

  bool saturates() const { return below < std::numeric_limits<float>::infinity(); }
  /// Whether it switches off at 0, as ReLU does.
  bool rectifies() const { return above == 0; }
};

}  // namespace lockstep
