#include "compile/lowering.hpp"

#include <map>

#include "lockstep/ops/reshape.hpp"

namespace lockstep {
namespace {

Layout layout_at(std::span<const Layout> layouts, size_t index) {
  return index < layouts.size() ? layouts[index] : Layout::row_major;
}

// With one channel or one pixel, the two layouts are the same bytes.
bool layout_matters(const Shape& shape) { return shape.size() == 4 && shape[1] > 1 && shape[2] * shape[3] > 1; }

class Lowering {
 public:
  Lowering(std::span<const Value> values, std::span<const ValueId> bound, Backend& backend)
      : values_(values), backend_(backend) {
    for (size_t binding = 0; binding < bound.size(); ++binding) bindings_.emplace(bound[binding], binding);
  }

  Lowered run(std::span<const Node> nodes) && {
    std::vector<bool> computed(values_.size());
    for (const Node& node : nodes) {
      for (const ValueId output : node.outputs) computed[output] = true;
    }
    for (const auto& [value, binding] : bindings_) {
      if (!computed[value]) homes_[value] = {.region = new_region(values_[value].type.bytes(), binding)};
    }
    for (const Node& node : nodes) {
      if (node.op->is_view()) {
        homes_[node.outputs.front()] = {.region = in_layout(node.inputs.front(), Layout::row_major, node.origin)};
      } else {
        add_launch(node);
      }
      for (const ValueId output : node.outputs) deliver(output, node.origin);
    }
    return std::move(lowered_);
  }

 private:
  struct Home {
    RegionId region = 0;
    Layout layout = Layout::row_major;
    std::optional<RegionId> reordered;  ///< A copy in the other layout, made once for all who want it.
  };

  RegionId new_region(size_t bytes, size_t binding = Location::scratch) {
    lowered_.regions.push_back({.bytes = bytes, .binding = binding});
    return lowered_.regions.size() - 1;
  }

  Home& home_of(ValueId value) {
    expect(homes_.contains(value), "every input that a graph reads is bound");
    return homes_.at(value);
  }

  void push(Draft draft) {
    draft.workspace = new_region(draft.launch.kernel.workspace_bytes);
    lowered_.drafts.push_back(std::move(draft));
  }

  RegionId copy_of(ValueId value, Layout layout, const Origin& origin, size_t binding = Location::scratch) {
    const Home& home = home_of(value);
    const TensorType& type = values_[value].type;
    const ops::Reorder op(home.layout, layout);
    Kernel kernel = backend_.prepare({.op = &op, .inputs = {type}, .outputs = {type}, .input_layouts = {home.layout}});
    const RegionId copy = new_region(type.bytes(), binding);
    push({.launch = {.kernel = std::move(kernel),
                     .kind = std::string(op.kind()),
                     .origin = origin,
                     .results = {values_[value]}},
          .inputs = {home.region},
          .outputs = {copy}});
    return copy;
  }

  bool lies_in(ValueId value, Layout layout) {
    return home_of(value).layout == layout || !layout_matters(values_[value].type.shape);
  }

  RegionId in_layout(ValueId value, Layout layout, const Origin& origin) {
    Home& home = home_of(value);
    if (lies_in(value, layout)) return home.region;
    if (!home.reordered) home.reordered = copy_of(value, layout, origin);
    return *home.reordered;
  }

  void add_launch(const Node& node) {
    KernelRequest request{.op = node.op.get()};
    for (const ValueId input : node.inputs) {
      request.inputs.push_back(values_[input].type);
      request.input_layouts.push_back(home_of(input).layout);
    }
    for (const ValueId output : node.outputs) request.outputs.push_back(values_[output].type);

    Draft draft{
        .launch = {.kernel = backend_.prepare(request), .kind = std::string(node.op->kind()), .origin = node.origin}};
    const Kernel& kernel = draft.launch.kernel;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      draft.inputs.push_back(in_layout(node.inputs[i], layout_at(kernel.input_layouts, i), node.origin));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::optional<size_t> aliased = node.op->aliased_input(i);
      draft.outputs.push_back(aliased ? draft.inputs[*aliased] : new_region(request.outputs[i].bytes()));
      draft.launch.results.push_back(values_[node.outputs[i]]);
      homes_[node.outputs[i]] = {.region = draft.outputs.back(), .layout = layout_at(kernel.output_layouts, i)};
    }
    push(std::move(draft));
  }

  /// Gets `value` to each place where the caller wants it: if possible by computing it there, else by a copy.
  void deliver(ValueId value, const Origin& origin) {
    const auto [first, last] = bindings_.equal_range(value);
    for (auto entry = first; entry != last; ++entry) {
      Region& region = lowered_.regions[home_of(value).region];
      if (region.binding == Location::scratch && lies_in(value, Layout::row_major)) {
        region.binding = entry->second;
      } else {
        copy_of(value, Layout::row_major, origin, entry->second);
      }
    }
  }

  std::span<const Value> values_;
  Backend& backend_;
  std::multimap<ValueId, size_t> bindings_;
  std::map<ValueId, Home> homes_;
  Lowered lowered_;
};

}  // namespace

Lowered lower(std::span<const Node> nodes, std::span<const Value> values, std::span<const ValueId> bound,
              Backend& backend) {
  return Lowering(values, bound, backend).run(nodes);
}

}  // namespace lockstep
