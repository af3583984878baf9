#pragma once

#include <optional>
#include <span>

#include "model/builder.hpp"

namespace lockstep {

/// Runs `ops::simplify`, and renumbers the values that the assembly names, and the `others`.
void simplify(Assembly& assembly, std::span<std::optional<ValueId>> others);

}  // namespace lockstep
