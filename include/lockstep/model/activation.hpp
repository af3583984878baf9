#pragma once

#include <optional>
#include <string>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/live_range.hpp"

namespace lockstep {

/// A layer whose units can die or saturate. The stall guard probes each one.
struct Activation {
  std::string layer;
  std::string type;
  ValueId input = 0;
  ValueId output = 0;
  LiveRange live;
  /// The index of an earlier one, if the model's output is their product: a unit then learns only where both fire.
  std::optional<size_t> multiplied_by;
  /// The axis of the units, if it is not that of `ops::UnitStatistics`.
  std::optional<int> unit_axis;
};

}  // namespace lockstep
