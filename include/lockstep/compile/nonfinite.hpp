#pragma once

#include <compare>
#include <optional>
#include <set>

#include "lockstep/compile/plan.hpp"

namespace lockstep {

struct LaunchOutput {
  size_t launch = 0;
  size_t output = 0;

  auto operator<=>(const LaunchOutput&) const = default;
};

/// Which of the `nonfinite` outputs of an unfused plan is at fault: the one from which a NaN or an infinity spread to
/// a result, which is a value that no launch reads. If none got that far, it is the first that arithmetic made of
/// finite values. So a mask of −∞, or a gather that is masked afterwards, is no fault. Reorders need not be listed.
/// Nor are such values in the `masks`, which are bindings.
std::optional<LaunchOutput> source_of_nonfinite(const Plan& plan, const std::set<LaunchOutput>& nonfinite,
                                                const std::set<size_t>& masks = {});

}  // namespace lockstep
