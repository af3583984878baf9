#pragma once

#include <string_view>

#include "lockstep/graph/op.hpp"

namespace lockstep {

/// PyTorch's name for what a `Reduce` or an `Elementwise` computes, of a chain the last link. Empty for other ops.
std::string_view function_name(const Op& op);

}  // namespace lockstep
