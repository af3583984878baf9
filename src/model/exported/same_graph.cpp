#include <algorithm>
#include <type_traits>

#include "lockstep/model/exported.hpp"

namespace lockstep {
namespace {

bool same_ops(const pt2::Graph& one, const pt2::Graph& other);

bool same_argument(const pt2::Argument& one, const pt2::Argument& other) {
  using Argument = pt2::Argument;
  const auto equals_other = [&]<typename Kind>(const Kind& mine) {
    const Kind* theirs = other.as<Kind>();
    if (theirs == nullptr) return false;
    if constexpr (std::is_same_v<Kind, Argument::List>) {
      return std::ranges::equal(mine, *theirs, same_argument);
    } else if constexpr (std::is_same_v<Kind, Argument::Subgraph>) {
      return same_ops(*mine, **theirs);
    } else if constexpr (std::is_same_v<Kind, Argument::TensorName>) {
      return mine.name == theirs->name;
    } else if constexpr (std::equality_comparable<Kind>) {
      return mine == *theirs || mine != mine;  // NOLINT(misc-redundant-expression): a NaN.
    } else {
      return true;
    }
  };
  return std::visit(equals_other, one.value);
}

bool same_node(const pt2::Node& one, const pt2::Node& other) {
  const auto argument = &pt2::NamedArgument::argument;
  return one.target == other.target && std::ranges::equal(one.inputs, other.inputs, same_argument, argument, argument);
}

bool same_ops(const pt2::Graph& one, const pt2::Graph& other) {
  return std::ranges::equal(one.nodes, other.nodes, same_node) &&
         std::ranges::equal(one.outputs, other.outputs, same_argument);
}

}  // namespace

bool have_same_graph(const pt2::Archive& one, const pt2::Archive& other) {
  const auto same_input = [&](const pt2::Input& mine, const pt2::Input& theirs) {
    const pt2::TensorMeta& a = one.program().graph.meta(mine.tensor);
    const pt2::TensorMeta& b = other.program().graph.meta(theirs.tensor);
    return mine.name == theirs.name && a.dtype == b.dtype && a.requires_grad == b.requires_grad &&
           sizes_at(a.sizes, 1) == sizes_at(b.sizes, 1);
  };
  return std::ranges::equal(one.program().inputs, other.program().inputs, same_input) &&
         same_ops(one.program().graph, other.program().graph);
}

}  // namespace lockstep
