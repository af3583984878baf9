#pragma once

// Python's arithmetic on sizes. At one batch size, each is a number.

#include <optional>

#include "aten/scope.hpp"
#include "lockstep/aten/op_name.hpp"

namespace lockstep::aten {

/// Whether it reads only a tensor's shape, as `sym_size` does.
bool is_size_query(const OpName& op);

/// None if the node is neither such a query nor arithmetic.
std::optional<Number> compute_number(Scope& scope, const pt2::Node& node);

/// Whether the node is such arithmetic on a result of `item`, which is a tensor here.
bool computes_on_items(const Scope& scope, const pt2::Node& node);
ops::Tensor compute_on_items(Scope& scope, const pt2::Node& node);

}  // namespace lockstep::aten
