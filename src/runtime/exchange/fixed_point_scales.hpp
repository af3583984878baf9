#pragma once

#include <span>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep {

/// Reproducible mode's scale for each tensor's gradient: a power of two.
///
/// A scale moves only when a step did not fit it, and that step then runs again. So the scales follow from the steps
/// alone, and not from when the host happened to read their reports.
class FixedPointScales {
 public:
  explicit FixedPointScales(size_t tensors);

  void write(double* scales) const;
  /// Moves the scales that did not fit, by the all-reduced `ranges`.
  void adapt(std::span<const ops::FixedPointRange> ranges);

  /// Appends a tensor, unless there are no scales.
  void save(std::vector<HostTensor>& tensors) const;
  void restore(std::span<const HostTensor> tensors);

 private:
  HostTensor exponents_;
};

}  // namespace lockstep
