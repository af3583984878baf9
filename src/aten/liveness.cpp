#include "aten/liveness.hpp"

#include <algorithm>
#include <set>

#include "aten/sizes.hpp"

namespace lockstep::aten {
namespace {

/// The archive has no schemas, so this goes by ATen's conventions. Another library's op may do anything.
bool may_write(const pt2::Node& node, const OpName& op) {
  if (op.library.empty() || op.library == "profiler") return false;
  if (!op.is_aten() || op.is_in_place() || op.overload.ends_with("out")) return true;
  // Other `out=` forms name their results: `max.dim_max`, `sort.values`.
  static const std::set<std::string_view> written{"out",    "running_mean", "running_min", "noise",
                                                  "values", "max_values",   "min_indices"};
  return std::ranges::any_of(node.inputs, [](const pt2::NamedArgument& input) {
    return written.contains(input.name) && name_of(input.argument) != nullptr;
  });
}

}  // namespace

std::vector<bool> find_live_nodes(std::span<const pt2::Node> nodes, const Arguments& outputs) {
  std::set<std::string_view> needed;
  const auto need = [&](const Arguments& arguments) {
    for (const pt2::Argument* argument : arguments) {
      if (const std::string* name = name_of(*argument)) needed.insert(*name);
    }
  };
  const auto is_needed = [&](const pt2::Argument* result) {
    return name_of(*result) != nullptr && needed.contains(*name_of(*result));
  };

  need(outputs);
  std::vector<bool> live(nodes.size());
  for (size_t index = live.size(); index-- > 0;) {
    const pt2::Node& node = nodes[index];
    const OpName op(node.target);
    live[index] = std::ranges::any_of(flattened(node.outputs), is_needed) || may_write(node, op);
    if (live[index] && !is_size_query(op)) need(flattened_inputs(node));
  }
  return live;
}

}  // namespace lockstep::aten
