#include "lockstep/aten/translate.hpp"

#include <algorithm>
#include <stdexcept>

#include "aten/apply_row.hpp"
#include "aten/liveness.hpp"
#include "aten/masked_updates.hpp"
#include "aten/random/evaluation.hpp"
#include "aten/refusals.hpp"
#include "aten/sizes.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::aten {
namespace {

Origin origin_of(const pt2::Node& node) {
  // What the model's own `forward` calls belongs to no layer, so the op names it.
  if (node.modules.empty() || node.modules.back().path.empty()) {
    return {.layer = "forward", .type = OpName(node.target).out_of_place(), .source = node.source()};
  }
  const pt2::ModuleCall& module = node.modules.back();
  return {.layer = module.path, .type = module.type.substr(module.type.rfind('.') + 1), .source = node.source()};
}

/// For ops that well-known models use. It is empty, or a line of its own.
std::string_view way_around(const OpName& op) {
  if (op.name.find("grouped_mm") != std::string_view::npos) {
    return "\n  Give a mixture of experts from transformers experts_implementation=\"batched_mm\".";
  }
  if (op.name == "view_as_complex" || op.name == "polar" || op.name == "complex") {
    return "\n  There are no complex numbers. Keep the two parts as two tensors, as in x * cos + rotate_half(x) * sin.";
  }
  return op.name == "stft" ? "\n  Compute the spectrograms before training, and give them as the data." : "";
}

bool is_subgraph(const pt2::Argument* argument) { return argument->as<pt2::Argument::Subgraph>() != nullptr; }

void bind_all(Scope& scope, const Arguments& names, const std::vector<Binding>& values) {
  if (names.size() != values.size()) refuse("has {} values for {} names", values.size(), names.size());
  for (size_t index = 0; index < names.size(); ++index) scope.bind(*names[index], values[index]);
}

std::vector<Binding> lookup_all(const Scope& scope, std::span<const pt2::Argument* const> arguments) {
  std::vector<Binding> values;
  for (const pt2::Argument* argument : arguments) {
    values.push_back(argument->as<pt2::Argument::None>() != nullptr ? Unknown() : scope.lookup(*argument));
  }
  return values;
}

// Only the first op to make such a shape is named, since the results of a refused one are `Unknown`.
void refuse_unknown_shapes(const Scope& scope, const pt2::Node& node) {
  for (const pt2::Argument* result : flattened(node.outputs)) {
    if (result->as<pt2::Argument::TensorName>() == nullptr) continue;
    if (std::ranges::none_of(scope.meta(*result).sizes, &pt2::Size::depends_on_data)) continue;
    for (const pt2::Argument* input : flattened_inputs(node)) {
      if (name_of(*input) != nullptr) scope.known(*input);
    }
    scope.shape(scope.meta(*result));
  }
}

class Translator {
 public:
  Translator(Graph& graph, FrontEnd& front_end, const TranslateOptions& options)
      : context_{graph, front_end, options, Variables(graph, front_end)} {}

  Translation run(const pt2::Program& program) {
    std::optional<pt2::Graph> changed;
    if (context_.options.mode == Mode::evaluation) changed = without_dropout_masks(program.graph);
    if (auto updated = with_static_masked_updates(changed ? *changed : program.graph)) changed = std::move(updated);
    Scope scope(context_, changed ? *changed : program.graph, {});
    for (size_t index = 0; index < program.inputs.size(); ++index) {
      const pt2::TensorMeta& meta = program.graph.meta(program.inputs[index].tensor);
      scope.bind(program.inputs[index].tensor,
                 context_.variables.add_input(index, {scope.shape(meta), graph_dtype(meta.dtype)}));
    }
    Arguments outputs;
    for (const pt2::Output& output : program.outputs) outputs.push_back(&output.value);
    run_graph(scope, outputs);

    Translation translation;
    const pt2::Node output_node{.target = "the model's output"};
    for (const pt2::Argument* output : outputs) {
      std::optional<Tensor>& tensor = translation.outputs.emplace_back();
      if (output->as<pt2::Argument::TensorName>() == nullptr) continue;
      attempt(output_node, [&] { tensor = context_.variables.read(scope.variable(*output)); });
    }
    refusals_.report();
    translation.mutated = context_.variables.written_inputs();
    std::vector<Tensor> results;
    for (const std::optional<Tensor>& output : translation.outputs) {
      if (output) results.push_back(*output);
    }
    for (const auto& [index, value] : translation.mutated) {
      // The front end counts a norm's batches itself.
      if (!program.inputs[index].name.ends_with("num_batches_tracked")) results.push_back(value);
    }
    translation.fault = context_.integers.finish(results);
    translation.warnings = std::move(context_.warnings);
    return translation;
  }

 private:
  /// Whether `work` succeeded. A damaged archive can break what ops take for granted, so that is a refusal too.
  template <typename Work>
  bool attempt(const pt2::Node& node, Work work) {
    try {
      work();
      return true;
    } catch (const Unknown&) {
      return false;
    } catch (const Error& error) {
      refusals_.add(node,
                    error.code() == ExitCode::bad_input ? error.what() : fmt::format("fails with {}", error.what()));
    } catch (const std::logic_error&) {
      refusals_.add(node, "has arguments that do not fit each other");
    }
    return false;
  }

  void run_graph(Scope& scope, const Arguments& outputs) {
    const std::vector<pt2::Node>& nodes = scope.program_graph().nodes;
    const std::vector<bool> live = find_live_nodes(nodes, outputs);
    for (size_t index = 0; index < nodes.size(); ++index) {
      const pt2::Node& node = nodes[index];
      if (!live[index] || !attempt(node, [&] { run_node(scope, node); })) add_stand_ins(scope, node, live[index]);
    }
  }

  /// So that the nodes after a refused one are checked too.
  void add_stand_ins(Scope& scope, const pt2::Node& node, bool is_live) {
    for (const pt2::Argument* result : flattened(node.outputs)) {
      try {
        const bool has_type = is_live && result->as<pt2::Argument::TensorName>() != nullptr;
        scope.bind(*result, has_type ? Binding(stand_in(scope, scope.meta(*result))) : Unknown());
      } catch (const Error&) {
        scope.bind(*result, Unknown());
      }
    }
  }

  Variable stand_in(const Scope& scope, const pt2::TensorMeta& meta) {
    return context_.variables.add(ops::full(context_.graph, scope.shape(meta), 0, graph_dtype(meta.dtype)));
  }

  void run_node(Scope& scope, const pt2::Node& node) {
    const OpName op(node.target);
    if (!op.is_higher_order()) refuse_unknown_shapes(scope, node);
    if (op.is_higher_order()) {
      run_higher_order(scope, node, op.name);
    } else if (computes_on_items(scope, node)) {
      enter(node);
      bind_all(scope, flattened(node.outputs), {context_.variables.add(compute_on_items(scope, node))});
    } else if (const std::optional<Number> number = compute_number(scope, node)) {
      bind_all(scope, flattened(node.outputs), {*number});
    } else if (op.is_aten() && (op.name == "item" || op.name == "_local_scalar_dense")) {
      enter(node);
      const Tensor value = reshape(detach(Call(scope, node).tensor()), {});
      bind_all(scope, flattened(node.outputs), {context_.variables.add(value)});
    } else if (const Row* row = find_row(op)) {
      enter(node);
      apply_row(scope, node, *row);
    } else {
      refuse("is not supported{}", way_around(op));
    }
  }

  /// A node of a few bytes can ask for a table of megabytes.
  void check_size_of_constants() {
    constexpr size_t most = size_t{1} << 30;
    const std::vector<Node>& nodes = context_.graph.nodes();
    for (; counted_nodes_ < nodes.size(); ++counted_nodes_) {
      const auto* constant = nodes[counted_nodes_].op->as<ops::Constant>();
      if (constant != nullptr) constant_bytes_ += constant->bytes.size();
    }
    if (constant_bytes_ > most) refuse("comes after more than {} of constants", format_bytes(most));
  }

  void enter(const pt2::Node& node) {
    check_size_of_constants();
    context_.graph.set_origin(origin_of(node));
    context_.front_end.enter(node);
  }

  std::vector<Binding> run_subgraph(const pt2::Argument& body, const std::vector<Binding>& operands,
                                    const Scope::Options& options) {
    const pt2::Graph& subgraph = **body.as<pt2::Argument::Subgraph>();
    Scope scope(context_, subgraph, options);
    bind_all(scope, flattened(subgraph.inputs), operands);
    const Arguments outputs = flattened(subgraph.outputs);
    run_graph(scope, outputs);
    return lookup_all(scope, outputs);
  }

  /// Their arguments are settings, then subgraphs, then the subgraphs' operands.
  void run_higher_order(Scope& scope, const pt2::Node& node, std::string_view name) {
    const Arguments arguments = flattened_inputs(node);
    const auto body = std::ranges::find_if(arguments, is_subgraph);
    const auto first_operand = std::find_if_not(body, arguments.end(), is_subgraph);
    const auto has_form = [&](std::string_view op, int settings, int bodies) {
      return name == op && body - arguments.begin() == settings && first_operand - body == bodies;
    };
    const auto operands = [&] { return lookup_all(scope, {first_operand, arguments.end()}); };
    Scope::Options options{.grad_enabled = scope.grad_enabled(), .first_number = random_bits(scope.number_of(node), 0)};

    if (has_form("cond", 1, 2)) {
      bind_all(scope, flattened(node.outputs), run_cond(scope, node, {body, first_operand}, operands(), options));
      return;
    }
    if (has_form("wrap_with_set_grad_enabled", 1, 1)) {
      options.grad_enabled = to_double(scope.number(*arguments[0])) != 0;
    } else if (!has_form("wrap_with_autocast", 4, 1)) {
      refuse("is not supported");
    }
    bind_all(scope, flattened(node.outputs), run_subgraph(**body, operands(), options));
  }

  /// Both branches run, and the predicate picks from their results.
  std::vector<Binding> run_cond(Scope& scope, const pt2::Node& node, const Arguments& bodies,
                                const std::vector<Binding>& operands, const Scope::Options& options) {
    Variables& variables = context_.variables;
    const Binding predicate = scope.known(node.inputs.front().argument);
    if (const auto* number = std::get_if<Number>(&predicate)) {
      return run_subgraph(*bodies[to_double(*number) != 0 ? 0 : 1], operands, options);
    }
    enter(node);
    const Tensor holds = reshape(cast(variables.read(std::get<Variable>(predicate)), DType::boolean), {});
    const auto run_branch = [&](const pt2::Argument& body, Tensor is_taken) {
      // The other branch's gradient may be 0 times infinity, so it is kept from the operands.
      std::vector<Binding> guarded = operands;
      for (Binding& operand : guarded) {
        if (!std::holds_alternative<Variable>(operand)) continue;
        const Tensor value = variables.read(std::get<Variable>(operand));
        operand = variables.add(where(is_taken, value, detach(value)));
      }
      context_.integers.push_condition(is_taken);
      const std::vector<Binding> outputs = run_subgraph(body, guarded, options);
      context_.integers.pop_condition();
      std::vector<Tensor> results;
      for (const Binding& result : outputs) {
        if (std::holds_alternative<Unknown>(result)) throw Unknown();
        if (!std::holds_alternative<Variable>(result)) refuse("is supported only where its branches return tensors");
        results.push_back(variables.read(std::get<Variable>(result)));
      }
      return results;
    };
    const std::vector<Tensor> if_true = run_branch(*bodies[0], holds);
    const std::vector<Tensor> if_false = run_branch(*bodies[1], logical_not(holds));
    std::vector<Binding> results;
    results.reserve(if_true.size());
    for (const Tensor result : if_true)
      results.emplace_back(variables.add(where(holds, result, if_false.at(results.size()))));
    return results;
  }

  Context context_;
  Refusals refusals_;
  size_t counted_nodes_ = 0;
  size_t constant_bytes_ = 0;
};

}  // namespace

Translation translate(const pt2::Program& program, Graph& graph, FrontEnd& front_end, const TranslateOptions& options) {
  return Translator(graph, front_end, options).run(program);
}

}  // namespace lockstep::aten
