#include "compile/lowering.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compile/function_name.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep {
namespace {

struct Form {
  Layout layout = Layout::row_major;
  Precision precision = Precision::fp32;
};

/// A value's elements in one form.
struct Copy {
  RegionId region = 0;
  Form form;
};

// With one channel or one pixel, the two layouts are the same bytes.
bool layout_matters(const Shape& shape) { return shape.size() == 4 && shape[1] > 1 && shape[2] * shape[3] > 1; }

bool only_adds(const Node& node) {
  if (node.op->kind() != ops::Pointwise::name) return false;
  const auto& chain = static_cast<const ops::Pointwise&>(*node.op).chain;
  return std::ranges::count(chain, ops::PointwiseFunction::add) == std::ssize(chain);
}

// A product rounds only its factors. So its bias, like an epilogue's operand, has a pointwise op for a reader too.
std::span<const ValueId> pointwise_operands(const FusedNode& node) {
  constexpr size_t factors = 2;
  const std::span inputs(node.inputs);
  if (node.op->kind() == ops::Linear::name || node.op->kind() == ops::Conv2d::name) return inputs.subspan(factors);
  return inputs.last(std::ranges::count_if(node.epilogue, ops::takes_operand));
}

class Lowering {
 public:
  Lowering(std::span<const Value> values, std::span<const ValueId> bound, Backend& backend,
           const CompileOptions& options)
      : values_(values),
        backend_(backend),
        constants_(options.constants.begin(), options.constants.end()),
        accumulated_(options.accumulated.begin(), options.accumulated.end()),
        copies_(values.size()),
        readers_(values.size()) {
    for (size_t binding = 0; binding < bound.size(); ++binding) bindings_.emplace(bound[binding], binding);
  }

  Lowered run(std::span<const FusedNode> nodes) && {
    std::vector<bool> computed(values_.size());
    for (const FusedNode& node : nodes) {
      for (const ValueId output : node.outputs) computed[output] = true;
      for (const ValueId input : node.inputs) readers_[input].push_back(node.op->kind());
      for (const ValueId operand : pointwise_operands(node)) readers_[operand].push_back(ops::Pointwise::name);
    }
    const std::set<const Node*> spared = accumulate_terms(nodes);
    for (const auto& [value, binding] : bindings_) {
      if (computed[value]) continue;
      const Precision precision = values_[value].precision;
      copies_[value] = {{new_region(stored_bytes(values_[value].type, precision), binding), {.precision = precision}}};
      if (precision != Precision::fp32) narrow_weights_.insert(value);
    }
    for (const FusedNode& node : nodes) {
      if (spared.contains(&node)) continue;
      if (node.op->is_view()) {
        add_view(node);
      } else {
        add_launch(node);
      }
      for (const ValueId output : node.outputs) deliver(output, node.origin);
    }
    return std::move(lowered_);
  }

 private:
  /// Whether nothing but one accumulation wants the value.
  bool is_only_accumulated(ValueId value) const {
    return accumulated_.contains(value) && readers_[value].empty() && bindings_.count(value) == 1;
  }

  /// A sum that would be accumulated, as a tied weight's gradient is, need not be formed: each term is accumulated in
  /// its place. Returns the nodes of such sums.
  std::set<const Node*> accumulate_terms(std::span<const FusedNode> nodes) {
    const auto is_free = [&](ValueId term) { return readers_[term].size() == 1 && !bindings_.contains(term); };
    std::set<const Node*> sums;
    for (size_t index = nodes.size(); index-- > 0;) {
      const Node& node = nodes[index];
      const ValueId sum = node.outputs.front();
      if (!only_adds(node) || !is_only_accumulated(sum) || !std::ranges::all_of(node.inputs, is_free)) continue;
      for (const ValueId term : node.inputs) {
        bindings_.emplace(term, bindings_.find(sum)->second);
        accumulated_.insert(term);
        readers_[term].clear();
      }
      sums.insert(&node);
    }
    return sums;
  }

  RegionId new_region(size_t bytes, size_t binding = Location::scratch) {
    lowered_.regions.push_back({.bytes = bytes, .binding = binding});
    return lowered_.regions.size() - 1;
  }

  Copy original(ValueId value) const {
    expect(!copies_[value].empty(), "every input that a graph reads is bound");
    return copies_[value].front();
  }

  void push(Draft draft, bool in_prologue = false) {
    draft.workspace = new_region(draft.launch.kernel.workspace_bytes);
    std::vector<Draft>& drafts = lowered_.drafts;
    drafts.insert(in_prologue ? drafts.begin() + static_cast<ptrdiff_t>(lowered_.prologue++) : drafts.end(),
                  std::move(draft));
  }

  RegionId copy_of(ValueId value, Form form, const Origin& origin, size_t binding = Location::scratch) {
    const auto [source, from] = original(value);
    const TensorType& type = values_[value].type;
    const auto effective = [&](Layout layout) { return layout_matters(type.shape) ? layout : Layout::row_major; };
    const ops::Reorder op(effective(from.layout), effective(form.layout), from.precision, form.precision);
    Kernel kernel = backend_.prepare({.op = &op,
                                      .inputs = {type},
                                      .outputs = {type},
                                      .input_layouts = {op.from},
                                      .input_precisions = {from.precision},
                                      .precision = backend_.precision()});
    const RegionId copy = new_region(stored_bytes(type, form.precision), binding);
    push({.launch = {.kernel = std::move(kernel),
                     .kind = std::string(op.kind()),
                     .origin = origin,
                     .results = {values_[value]}},
          .inputs = {source},
          .outputs = {copy}},
         constants_.contains(value) && !narrow_weights_.contains(value) && binding == Location::scratch);
    return copy;
  }

  bool are_alike(ValueId value, Form a, Form b) const {
    return a.precision == b.precision && (a.layout == b.layout || !layout_matters(values_[value].type.shape));
  }

  RegionId in_form(ValueId value, Form form, const Origin& origin) {
    for (const Copy& copy : copies_[value]) {
      if (are_alike(value, copy.form, form)) return copy.region;
    }
    const RegionId region = copy_of(value, form, origin);
    // Copies of such weights that lived from one use to the next would take back all the memory that they save.
    if (!narrow_weights_.contains(value)) copies_[value].push_back({region, form});
    return region;
  }

  void add_view(const Node& node) {
    const ValueId input = node.inputs.front();
    const ValueId output = node.outputs.front();
    Form form{.precision = original(input).form.precision};
    if (narrow_weights_.contains(input)) {
      if (layout_matters(values_[output].type.shape)) {
        form = {};  // No reorder changes the layout of fp16.
      } else {
        narrow_weights_.insert(output);
      }
    }
    copies_[output] = {{in_form(input, form, node.origin), form}};
  }

  void add_launch(const FusedNode& node) {
    KernelRequest request = request_for(node, values_, backend_);
    if (!bindings_.contains(node.outputs.front())) request.readers = readers_[node.outputs.front()];
    for (const ValueId input : node.inputs) {
      Form form = original(input).form;
      if (narrow_weights_.contains(input)) {
        request.narrow_weights[request.input_precisions.size()] = std::exchange(form.precision, Precision::fp32);
      }
      request.input_layouts.push_back(form.layout);
      request.input_precisions.push_back(form.precision);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (is_only_accumulated(node.outputs[i]) && !node.op->aliased_input(i)) request.accumulated.insert(i);
    }

    Draft draft{.launch = {.kernel = backend_.prepare(request),
                           .kind = std::string(node.op->kind()),
                           .function = std::string(function_name(*node.op)),
                           .origin = node.origin,
                           .flops = node.op->flops(std::span(request.inputs).first(request.op_inputs()))}};
    const Kernel& kernel = draft.launch.kernel;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      draft.inputs.push_back(in_form(node.inputs[i], {kernel.input_layout(i), kernel.input_precision(i)}, node.origin));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Form form{kernel.output_layout(i), kernel.output_precision(i)};
      if (kernel.accumulated.contains(i)) {
        expect(request.accumulated.contains(i) && are_alike(node.outputs[i], form, {}),
               "a kernel accumulates only where it is asked to, in the caller's form");
        // Taking the binding away tells `deliver` that it is served.
        draft.outputs.push_back(new_region(request.outputs[i].bytes(), bindings_.extract(node.outputs[i]).mapped()));
      } else if (const std::optional<size_t> aliased = node.op->aliased_input(i)) {
        draft.outputs.push_back(draft.inputs[*aliased]);
      } else {
        draft.outputs.push_back(new_region(stored_bytes(request.outputs[i], form.precision)));
      }
      draft.launch.results.push_back(values_[node.outputs[i]]);
      copies_[node.outputs[i]] = {{draft.outputs.back(), form}};
    }
    if (kernel.gives_bf16_copy) {
      draft.outputs.push_back(new_region(stored_bytes(request.outputs[0], Precision::bf16)));
      copies_[node.outputs[0]].push_back({draft.outputs.back(), {kernel.output_layout(0), Precision::bf16}});
    }
    push(std::move(draft));
  }

  void add_to_binding(ValueId value, size_t binding, const Origin& origin) {
    const TensorType& type = values_[value].type;
    const ops::Pointwise add(ops::PointwiseFunction::add);
    Kernel kernel = backend_.prepare({.op = &add,
                                      .inputs = {type, type},
                                      .outputs = {type},
                                      .input_layouts = {Layout::row_major, Layout::row_major},
                                      .input_precisions = {Precision::fp32, original(value).form.precision},
                                      .precision = backend_.precision()});
    expect(kernel.may_overwrite_input && kernel.output_precision(0) == Precision::fp32, "an addition works in place");
    const RegionId term = in_form(value, {.precision = kernel.input_precision(1)}, origin);
    const RegionId sum = new_region(type.bytes(), binding);
    push({.launch = {.kernel = std::move(kernel),
                     .kind = std::string(add.kind()),
                     .origin = origin,
                     .results = {values_[value]}},
          .inputs = {sum, term},
          .outputs = {sum}});
  }

  /// Gets `value` to each place where the caller wants it: if possible by computing it there, else by a copy.
  void deliver(ValueId value, const Origin& origin) {
    const auto [first, last] = bindings_.equal_range(value);
    for (auto entry = first; entry != last; ++entry) {
      Region& region = lowered_.regions[original(value).region];
      if (accumulated_.contains(value)) {
        add_to_binding(value, entry->second, origin);
      } else if (region.binding == Location::scratch && are_alike(value, original(value).form, {})) {
        region.binding = entry->second;
      } else {
        copy_of(value, {}, origin, entry->second);
      }
    }
  }

  std::span<const Value> values_;
  Backend& backend_;
  std::multimap<ValueId, size_t> bindings_;
  std::set<ValueId> constants_;
  std::set<ValueId> accumulated_;
  std::set<ValueId> narrow_weights_;  ///< Inputs that the caller holds in 16 bits, and their views.
  /// By value: first as it was computed, then in other forms, each made once for all who want it.
  std::vector<std::vector<Copy>> copies_;
  std::vector<std::vector<std::string_view>> readers_;  ///< By value: the kinds of their ops.
  Lowered lowered_;
};

}  // namespace

Lowered lower(std::span<const FusedNode> nodes, std::span<const Value> values, std::span<const ValueId> bound,
              Backend& backend, const CompileOptions& options) {
  return Lowering(values, bound, backend, options).run(nodes);
}

}  // namespace lockstep
