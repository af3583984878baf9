#include "aten/variables.hpp"

#include <algorithm>
#include <numeric>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/indexing.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/shapes.hpp"
#include "lockstep/ops/split.hpp"

namespace lockstep::aten {
namespace {

/// Of views of views that a write must pass through. It bounds the work that an archive can ask for.
constexpr size_t max_view_depth = 4096;

void check_view_depth(size_t depth) {
  if (depth > max_view_depth) refuse("follows a write through more than {} views", max_view_depth);
}

/// `whole`, with `part` in place of what `step` makes of it.
ops::Tensor put_back(const Node& step, ops::Tensor whole, ops::Tensor part) {
  const Op* op = step.op.get();
  if (op->stops_gradient()) return with_gradient_of(part, whole);
  if (op->is_view()) return reshape(part, whole.shape());
  if (const auto* slice = op->as<ops::Slice>()) {
    return slice_scatter(whole, part, static_cast<int>(slice->axis), slice->begin, slice->step);
  }
  if (const auto* permutation = op->as<ops::Permute>()) {
    std::vector<int> inverse(whole.dim());
    for (int dim = 0; dim < whole.dim(); ++dim) inverse[permutation->axes[dim]] = dim;
    return permute(part, inverse);
  }
  if (const auto* picks = op->as<ops::Gather>()) {
    const ops::Tensor index = reshape(ops::Tensor(whole.graph(), step.inputs[1]), {-1});
    return index_copy(whole, static_cast<int>(picks->axis), index, part);
  }
  if (part.numel() == whole.numel()) return reshape(part, whole.shape());
  refuse("writes to an expanded tensor, whose elements share memory\n  Call .clone() on it first.");
}

}  // namespace

Variable Variables::add_entry(Entry entry) {
  if (!entry.base) entry.root = entries_.size();
  entries_.push_back(std::move(entry));
  return {entries_.size() - 1};
}

Variable Variables::add(ops::Tensor value) { return add_entry({.value = value}); }

Variable Variables::add_input(size_t input, TensorType type) {
  return add_entry({.input = input, .input_type = std::move(type)});
}

Variable Variables::add_view(Variable base, ops::Tensor value, size_t first_node) {
  const ValueId start = read(base).id();
  const Entry& parent = entries_[base.index];
  Entry view{.value = value, .version = parent.version, .root = parent.root, .base = base};
  // Nodes are in the order of their outputs' ids.
  const std::vector<Node>& nodes = graph_.nodes();
  const auto first = nodes.begin() + static_cast<ptrdiff_t>(first_node);
  for (ValueId at = value.id(); at != start;) {
    const auto maker =
        std::ranges::lower_bound(first, nodes.end(), at, {}, [](const Node& node) { return node.outputs.back(); });
    expect(maker != nodes.end() && maker->outputs.front() <= at && !maker->inputs.empty(),
           "a view is made from its base");
    view.steps.push_back({.node = static_cast<size_t>(maker - nodes.begin()), .output = at});
    at = maker->inputs.front();
  }
  std::ranges::reverse(view.steps);
  return add_entry(std::move(view));
}

void Variables::load(Variable variable) {
  Entry& entry = entries_[variable.index];
  const ops::Tensor given = front_end_.input(*entry.input);
  if (given.shape() != entry.input_type.shape) {
    refuse("needs a tensor of {}, but gets {}", to_string(entry.input_type.shape), to_string(given.shape()));
  }
  entry.value = cast(given, entry.input_type.dtype);
  const auto [tied, is_first] = loaded_.emplace(given.id(), variable);
  if (is_first) return;
  entry.base = tied->second;
  entry.root = tied->second.index;
}

Node Variables::node_of(Step step) const {
  const Node& node = graph_.nodes()[step.node];
  const auto* split = node.op->as<ops::Split>();
  if (split == nullptr) return node;
  const auto size = split->sizes.begin() + static_cast<ptrdiff_t>(step.output - node.outputs.front());
  const int64_t begin = std::accumulate(split->sizes.begin(), size, int64_t{0});
  return {.op = std::make_shared<const ops::Slice>(split->axis, begin, *size), .inputs = node.inputs};
}

std::vector<ops::Tensor> Variables::replay(const Entry& view) {
  std::vector<ops::Tensor> values{*entries_[view.base->index].value};
  for (const Step step : view.steps) {
    Node node = node_of(step);
    node.inputs.front() = values.back().id();
    values.emplace_back(graph_, graph_.add_node(node.op, node.inputs).front());
  }
  return values;
}

ops::Tensor Variables::read(Variable variable) {
  if (!entries_[variable.index].value) load(variable);
  const Entry& root = entries_[entries_[variable.index].root];
  if (root.has_pending_write) {
    refuse(
        "reads running statistics that a norm has just updated, but lockstep updates them after the step\n  Clone them "
        "before the norm runs.");
  }
  const uint64_t version = root.version;
  std::vector<Entry*> stale;
  for (Entry* view = &entries_[variable.index]; view->version != version; view = &entries_[view->base->index]) {
    stale.push_back(view);
    check_view_depth(stale.size());
  }
  std::ranges::reverse(stale);
  for (Entry* view : stale) {
    const ops::Tensor value = replay(*view).back();
    // A detached tensor shares its base's values, but has a history of its own.
    const bool is_detached = !view->steps.empty() && node_of(view->steps.back()).op->stops_gradient();
    view->value = is_detached ? with_gradient_of(value, *view->value) : value;
    view->version = version;
  }
  return *entries_[variable.index].value;
}

void Variables::write(Variable variable, ops::Tensor value) {
  const TensorType type = read(variable).type();
  if (type != value.type()) refuse("cannot write {} to {}", to_string(value.type()), to_string(type));
  if (value.numel() == 0) return;
  std::vector<std::pair<Entry*, ops::Tensor>> written{{&entries_[variable.index], value}};
  for (const Entry* view = written.back().first; view->base; view = written.back().first) {
    check_view_depth(written.size());
    const std::vector<ops::Tensor> old = replay(*view);
    for (size_t step = view->steps.size(); step-- > 0;) value = put_back(node_of(view->steps[step]), old[step], value);
    written.emplace_back(&entries_[view->base->index], value);
  }
  for (const auto& [entry, its_value] : written) {
    entry->value = its_value;
    ++entry->version;
  }
}

std::optional<size_t> Variables::unwritten_input(Variable variable) {
  if (!entries_[variable.index].value) load(variable);
  const Entry& entry = entries_[variable.index];
  return entries_[entry.root].version == 0 ? entry.input : std::nullopt;
}

std::map<size_t, ops::Tensor> Variables::written_inputs() const {
  std::map<size_t, ops::Tensor> written;
  for (const Entry& entry : entries_) {
    if (entry.input && !entry.base && entry.version > 0) written.emplace(*entry.input, *entry.value);
  }
  return written;
}

}  // namespace lockstep::aten
