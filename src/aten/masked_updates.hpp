#pragma once

#include <optional>
#include <string_view>

#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

/// The overload of `index` and `index_put` whose picked elements stay where they are, among all the others.
inline constexpr std::string_view in_full_shape = "in_full_shape";

/// In `x[mask] *= 2`, the shape of `x[mask]` depends on the data, but only until it is written back. This gives such
/// tensors the shape of `x`. None if there are none, or if one has any other use.
std::optional<pt2::Graph> with_static_masked_updates(const pt2::Graph& graph);

}  // namespace lockstep::aten
