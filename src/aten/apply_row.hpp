#pragma once

#include "aten/scope.hpp"
#include "aten/table.hpp"

namespace lockstep::aten {

/// Translates a node by its row, and binds its results. It adds what rows need not know: in-place and `out=` forms,
/// views, `no_grad`, and the results' dtypes.
void apply_row(Scope& scope, const pt2::Node& node, const Row& row);

}  // namespace lockstep::aten
