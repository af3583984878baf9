#include "aten/refusals.hpp"

#include <algorithm>

#include "lockstep/aten/op_name.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::aten {
namespace {

constexpr size_t max_places_shown = 3;
constexpr size_t max_groups_shown = 200;

}  // namespace

void Refusals::add(const pt2::Node& node, const std::string& reason) {
  const size_t line_end = std::min(reason.find('\n'), reason.size());
  const std::string problem = OpName(node.target).for_messages() + " " + reason.substr(0, line_end);
  const auto [index, is_new] = group_of_.emplace(problem, groups_.size());
  if (is_new) groups_.push_back({.problem = problem, .fix = reason.substr(line_end)});

  Group& group = groups_[index->second];
  const std::string place = node.where();
  if (place.empty() || std::ranges::count(group.places, place) > 0) return;
  if (group.places.size() < max_places_shown) {
    group.places.push_back(place);
  } else {
    ++group.other_calls;
  }
}

void Refusals::report() const {
  if (groups_.empty()) return;
  std::string list;
  for (size_t index = 0; index < std::min(groups_.size(), max_groups_shown); ++index) {
    const Group& group = groups_[index];
    list += "\n  " + group.problem;
    for (const std::string& place : group.places) list += "\n    " + place;
    if (group.other_calls > 0) list += "\n    and in " + count_of(group.other_calls, "more call");
    for (const char letter : group.fix) list += letter == '\n' ? "\n  " : std::string(1, letter);
  }
  if (groups_.size() > max_groups_shown) list += fmt::format("\n  and {} more", groups_.size() - max_groups_shown);
  refuse(
      "the model has {} that lockstep cannot follow:{}\n  Write {} with the ops that docs/ops.md lists, or move {} "
      "out of the model, and export again.",
      count_of(std::ssize(groups_), "op"), printable(list), groups_.size() == 1 ? "it" : "them",
      groups_.size() == 1 ? "it" : "them");
}

}  // namespace lockstep::aten
