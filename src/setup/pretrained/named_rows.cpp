#include "setup/pretrained/named_rows.hpp"

#include <algorithm>
#include <set>

#include "lockstep/core/text.hpp"
#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/linear.hpp"
#include "setup/pretrained/description.hpp"

namespace lockstep {
namespace {

Indices indices_of(const NameMatch& match) { return {.in_file = match.places, .named = match.earlier}; }

/// "0", "1" and so on.
std::vector<std::string> numbers_below(size_t count) {
  std::vector<std::string> numbers(count);
  for (size_t number = 0; number < count; ++number) numbers[number] = std::to_string(number);
  return numbers;
}

/// The tensor that `value` is, if it is one.
const Parameter* parameter_at(const Model& model, const ModelGraph& forward, ValueId value) {
  const auto found = std::ranges::find(forward.parameters, value);
  return found == forward.parameters.end() ? nullptr : &model.parameters()[found - forward.parameters.begin()];
}

bool acts_on_each_input(const Node& node, const ModelGraph& forward) {
  return node.op->is_view() || node.op->kind() == ops::BatchNormInference::name ||
         std::ranges::count(forward.activations, node.origin.layer, &Activation::layer) > 0;
}

}  // namespace

NamedRows::NamedRows(const RunSetup& setup, const ModelFiles& files) : setup_(setup) {
  const Encoding& now = setup.data.train.encoding();
  const Encoding before = encoding_in(files);
  if (const auto inputs = match_inputs(now, before, setup.options.data.names.ignored_columns)) place_inputs(*inputs);
  if (const auto nodes = match_nodes(now, before)) place_nodes(*nodes);
  place_classes(before, Json::parse(files.config).contains("lockstep"));
}

void NamedRows::place_classes(const Encoding& before, bool is_own) {
  const std::vector<std::string>& names = setup_.data.train.encoding().class_names;
  // An array's classes are their numbers, and folders of those names are in another order: 1, 10, 2.
  const bool by_number = before.class_names.empty();
  const NameMatch match = match_classes(names, by_number ? numbers_below(names.size()) : before.class_names);
  if (names.empty() || (by_number && (!is_own || !match.added.empty() || match.changes_nothing()))) return;
  // Labels for transformers are mostly the keys of id2label, and not its names.
  if (setup_.options.model.adapter.classifies_sequences && match.added.size() == names.size() &&
      names == numbers_below(before.class_names.size())) {
    notes_.emplace_back(setup_.model.layers().back().name + ".weight",
                        fmt::format("\n  The labels 0 to {} are taken for the head's classes {}.", names.size() - 1,
                                    list_names(before.class_names)));
    return;
  }

  Places places{.rows = indices_of(match)};
  if (setup_.data.train.target_request().probabilities) {
    if (match.changes_nothing()) return;
    // Its one output is for the second class against the first.
    const bool swapped = match.added.empty() && match.earlier == 2;
    places = swapped ? Places{.negated = true} : Places{.rows = Indices{.in_file = {-1}, .named = 1}};
  }
  const std::vector<Parameter>& parameters = setup_.model.parameters();
  const auto is_head = [&](const Parameter& parameter) {
    return parameter.layer == setup_.model.head() && parameter.shape.front() == setup_.model.output_shape().back();
  };
  if (!match.changes_nothing() && std::ranges::none_of(parameters, is_head)) {
    refusals_.emplace_back(parameters.back().name,
                           fmt::format("has other classes than the data, and the model's last layer with weights, {}, "
                                       "cannot follow their names.\n  End the model with a linear layer. To start that "
                                       "one afresh instead, give it a \"name\" that the file lacks.",
                                       quote(parameters.back().layer)));
  }
  for (const Parameter& parameter : parameters) {
    if (!is_head(parameter)) continue;
    places_[parameter.name].rows = places.rows;
    places_[parameter.name].negated = places.negated;
    if (parameter.shape.size() > 1) note(parameter.name, "classes", match, "fresh");
  }
}

void NamedRows::place_nodes(const NameMatch& nodes) {
  if (nodes.changes_nothing()) return;
  const ModelGraph forward = setup_.model.build(1, Pass::predict);
  std::string last;
  for (const Node& node : forward.graph.nodes()) {
    if (node.op->kind() != ops::Embedding::name) continue;
    if (const Parameter* table = parameter_at(setup_.model, forward, node.inputs[1])) {
      places_[last = table->name].rows = indices_of(nodes);
    }
  }
  note(last, "nodes", nodes, "fresh");
}

void NamedRows::place_inputs(const NameMatch& inputs) {
  if (inputs.changes_nothing()) return;
  const std::string lack = fmt::format(
      "reads columns that the data lacks: {}.\n  Add them under those names. To start the first layer afresh instead, "
      "give it a \"name\" that the file lacks.",
      list_names(inputs.lost));
  const ModelGraph forward = setup_.model.build(1, Pass::predict);
  // The values that still have one element for each input.
  std::set<ValueId> carriers(forward.layer_inputs.begin(), forward.layer_inputs.end());
  for (const Node& node : forward.graph.nodes()) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return carriers.contains(input); })) continue;
    const Parameter* weight =
        node.op->kind() == ops::Linear::name ? parameter_at(setup_.model, forward, node.inputs[1]) : nullptr;
    if (weight != nullptr) {
      places_[weight->name].columns = indices_of(inputs);
      note(weight->name, "inputs", inputs, "with no weight");
      if (!inputs.lost.empty()) refusals_.emplace_back(weight->name, lack);
      continue;
    }
    if (!acts_on_each_input(node, forward)) {
      const auto layer = std::ranges::find(setup_.model.layers(), node.origin.layer, &LayerInfo::name);
      refuse(
          "\"model.init_from\" has other columns or categories than the data, and {} ({}) cannot follow their names.\n"
          "  Give the data the same ones, or let a linear layer read it.",
          layer == setup_.model.layers().end() ? node.origin.layer : layer->key, node.origin.type);
    }
    carriers.insert(node.outputs.begin(), node.outputs.end());
    for (const ValueId input : node.inputs) {
      if (const Parameter* vector = parameter_at(setup_.model, forward, input))
        places_[vector->name].rows = indices_of(inputs);
    }
  }
}

void NamedRows::note(const std::string& tensor, std::string_view noun, const NameMatch& match, std::string_view start) {
  if (match.changes_nothing()) return;
  const int64_t kept = std::ssize(match.places) - std::ssize(match.added);
  std::string text = fmt::format("\n  The {} are matched by name: {} kept, {} new, {} dropped.", noun, kept,
                                 match.added.size(), match.earlier - kept);
  if (!match.added.empty()) text += fmt::format(" These start {}: {}.", start, list_names(match.added));
  notes_.emplace_back(tensor, std::move(text));
}

std::string NamedRows::account(const InitReport& report) const {
  for (const auto& [tensor, text] : refusals_) {
    if (std::ranges::count(report.loaded, tensor) > 0) refuse("\"model.init_from\" {}", text);
  }
  std::string lines;
  for (const auto& [tensor, text] : notes_) {
    if (std::ranges::count(report.loaded, tensor) > 0) lines += text;
  }
  return lines;
}

}  // namespace lockstep
