#pragma once

#include <optional>
#include <span>

#include "model/builder.hpp"
#include "model/piecewise_scores.hpp"

namespace lockstep {

/// Runs `ops::simplify`, and renumbers the values that the assembly names, and those of the `starts`.
void simplify(Assembly& assembly, std::span<BackwardStart> starts);

}  // namespace lockstep
