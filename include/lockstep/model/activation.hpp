#pragma once

#include <limits>
#include <optional>
#include <string>

#include "lockstep/graph/op.hpp"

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

/// A layer whose units can die or saturate. The stall guard probes each one.
struct Activation {
  std::string layer;
  std::string type;
  ValueId input = 0;
  ValueId output = 0;
  LiveRange live;
  /// The index of an earlier one, if the model's output is their product: a unit then learns only where both fire.
  std::optional<size_t> multiplied_by;
};

}  // namespace lockstep
