#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lockstep/pt2/program.hpp"

namespace lockstep::aten::nodes {

/// Whether it calls one of these ATen ops, in place or not. `names` has spaces between them.
bool calls(const pt2::Node& node, std::string_view names);

/// Empty unless its only result is a tensor.
std::string_view result_of(const pt2::Node& node);
/// The names of the tensors that it reads, with those in lists.
std::vector<std::string_view> tensors_of(const pt2::Node& node);
/// Empty unless that argument is a tensor.
std::string_view tensor_of(const pt2::Node& node, std::string_view argument);
std::optional<double> number_of(const pt2::Node& node, std::string_view argument);

}  // namespace lockstep::aten::nodes
