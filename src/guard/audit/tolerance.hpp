#pragma once

#include <span>
#include <vector>

#include "lockstep/guard/audit.hpp"

namespace lockstep::guard {

/// For each tensor, how far two results lie apart, as a multiple of what rounding explains. Above 1, they differ.
/// `noise` is how far the trials move each tensor, and is empty before there are any.
std::vector<double> excess_over_rounding(const AuditFacts& facts, const GradientSketch& a, const GradientSketch& b,
                                         std::span<const double> noise = {});

/// For each tensor, the farthest that it moves from one change of the weights' lowest bits to the next.
std::vector<double> noise_in(const AuditTrials& trials);

/// The indices of the tensors with an `excess` above 1.
std::vector<size_t> tensors_beyond_rounding(std::span<const double> excess);

}  // namespace lockstep::guard
