#pragma once

#include <span>
#include <vector>

#include "compile/fusion.hpp"

namespace lockstep {

/// Moves each `Elementwise` into a later one of its shape that reads it, as far as a program's limits allow and no op
/// between them needs it. What else reads it later becomes a further output. One that only fills or broadcasts is
/// copied into all that read it. A `Pointwise` beside an `Elementwise` joins in, if that changes no bit.
std::vector<FusedNode> fuse_elementwise(std::vector<FusedNode> nodes, std::span<const Value> values,
                                        std::span<const ValueId> bound);

}  // namespace lockstep
