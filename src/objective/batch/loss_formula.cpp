#include "objective/batch/loss_formula.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"
#include "objective/batch/scaled_samples.hpp"
#include "objective/batch/terms.hpp"

namespace lockstep::batch {
namespace {

std::vector<ValueId> reductions_of(const Graph& graph, const Origin& origin) {
  std::vector<ValueId> results;
  for (const Node& node : graph.nodes()) {
    if (node.op->kind() == ops::Reduce::name && node.origin == origin) results.push_back(node.outputs.front());
  }
  return results;
}

/// The nodes between the sums and the loss, in their order.
std::vector<const Node*> nodes_after_sums(const BatchTrace& trace) {
  std::set<ValueId> needed{trace.result()};
  std::vector<const Node*> nodes;
  for (size_t index = trace.nodes().size(); index-- > 0;) {
    const Node& node = trace.nodes()[index];
    if (trace.of(node.outputs.front()).is_sum) continue;
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return needed.contains(output); })) continue;
    nodes.push_back(&node);
    needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::optional<double> lone_number(const ops::Constant& constant) {
  float real = 0;
  int32_t integer = 0;
  if (constant.bytes.size() != sizeof real || size_of(constant.type.dtype) != sizeof real) return std::nullopt;
  std::memcpy(&real, constant.bytes.data(), sizeof real);
  std::memcpy(&integer, constant.bytes.data(), sizeof integer);
  return constant.type.dtype == DType::f32 ? double{real} : integer;
}

Weighting weighting_for(const Terms& loss, int64_t counts) {
  const auto all = [&](const auto& holds) { return !loss.bent && std::ranges::all_of(loss.all, holds); };
  const auto is_mean = [](const Term& term) {
    return term.sum + term.count <= 1 && term.sum + term.count == -term.samples;
  };
  if (!loss.divides_by_count && all(is_mean)) return Weighting::samples;
  const auto is_over_count = [](const Term& term) { return term.sum == -term.count && term.samples == 0; };
  return counts == 1 && all(is_over_count) ? Weighting::count : Weighting::whole_batch;
}

}  // namespace

/// Copies the end of the traced pass into the formula's graph, and follows its terms.
class LossFormula::Reader {
 public:
  Reader(const BatchTrace& trace, LossFormula& formula) : trace_(trace), formula_(formula), graph_(formula.graph_) {
    formula.samples_ = graph_.add_input("samples", {});
    terms_[formula.samples_] = {.all = {{.samples = 1}}};
  }

  void read(const std::map<ValueId, int>& powers) {
    for (const Node& node : trace_.nodes()) {
      if (trace_.of(node.outputs.front()).is_sum) add_sum(node, powers.at(node.outputs.front()));
    }
    for (const Node* node : nodes_after_sums(trace_)) {
      copy(*node);
      if (formula_.interaction_) return;
    }
    formula_.loss_ = copy_of(trace_.result()).id();
    const Terms& loss = terms_[formula_.loss_];
    formula_.weighting_ = trace_.interaction() ? Weighting::whole_batch : weighting_for(loss, formula_.count_elements_);
    formula_.has_offset_ = loss.all.contains(Term{});
    // In a batch of 1, such a product is no node that could be found again.
    if (product_ != nullptr && formula_.weighting_ != Weighting::samples) {
      give_up(*product_, "sums over the batch in a product of matrices, and not with sum()");
    }
  }

 private:
  void give_up(const Node& node, std::string what) { formula_.interaction_ = {node.origin, std::move(what)}; }

  ops::Tensor add_argument(ValueId value) {
    const ValueId argument = graph_.add_input({}, trace_.graph().values()[value].type);
    copies_[value] = argument;
    return {graph_, argument};
  }

  void add_sum(const Node& node, int power) {
    const ValueId value = node.outputs.front();
    if (node.op->kind() != ops::Reduce::name) product_ = &node;
    const std::vector<ValueId> candidates = reductions_of(trace_.graph(), node.origin);
    const Sum sum{.origin = node.origin,
                  .index = static_cast<size_t>(std::ranges::find(candidates, value) - candidates.begin()),
                  .argument = add_argument(value).id(),
                  .power = power};
    const bool is_count = !trace_.of(value).trained;
    (is_count ? formula_.counts_ : formula_.sums_).push_back(sum);
    terms_[sum.argument] = {.all = {is_count ? Term{.count = 1} : Term{.sum = 1}}};
    if (is_count) formula_.count_elements_ += element_count(trace_.graph().shape(value));
  }

  ops::Tensor copy_of(ValueId value) {
    if (const auto found = copies_.find(value); found != copies_.end()) return {graph_, found->second};
    const std::vector<ValueId> inputs = inputs_of(trace_.graph());
    const ops::Tensor weight = add_argument(value);
    formula_.weights_.push_back(
        {.index = static_cast<size_t>(std::ranges::find(inputs, value) - inputs.begin()), .argument = weight.id()});
    return weight;
  }

  /// A number that is in proportion to a power of the batch's size, for any size.
  std::optional<ops::Tensor> batch_sized(double number, double in_twin, DType dtype) {
    const std::optional<int> power = trace_.power_of_batch(number, in_twin);
    if (!power) return std::nullopt;
    const ops::Tensor samples(graph_, formula_.samples_);
    ops::Tensor value = ops::full(graph_, {}, number / std::pow(static_cast<double>(trace_.batch()), *power));
    for (int factor = 0; factor < std::abs(*power); ++factor) value = *power > 0 ? value * samples : value / samples;
    value = dtype == DType::f32 ? value : cast(value + 0.5, dtype);
    terms_[value.id()] = {.all = {{.samples = *power}}};
    return value;
  }

  /// Makes an input of each of its numbers that is batch-sized.
  std::shared_ptr<const Op> for_any_size(ops::Elementwise function, const ops::Elementwise& twin,
                                         std::vector<ValueId>& inputs) {
    for (size_t index = 0; index < function.program.instructions.size(); ++index) {
      ops::Instruction& leaf = function.program.instructions[index];
      const double in_twin = twin.program.instructions.at(index).immediate;
      if (trace_.power_of_batch(leaf.immediate, in_twin) == 0) continue;
      const std::optional<ops::Tensor> number = batch_sized(leaf.immediate, in_twin, leaf.dtype);
      if (!number) return nullptr;
      leaf = {.op = ops::ScalarOp::input, .dtype = leaf.dtype, .operands = {static_cast<uint8_t>(inputs.size())}};
      inputs.push_back(number->id());
    }
    return std::make_shared<ops::Elementwise>(std::move(function));
  }

  std::shared_ptr<const Op> for_any_size(const Node& node, std::vector<ValueId>& inputs) {
    if (trace_.of(node.outputs.front()).whole_batch == nullptr) return node.op;
    const Op& twin = *trace_.twin_of(node).op;
    if (const auto* function = node.op->as<ops::Elementwise>()) {
      return for_any_size(*function, dynamic_cast<const ops::Elementwise&>(twin), inputs);
    }
    const auto* constant = node.op->as<ops::Constant>();
    if (constant == nullptr) return node.op;
    const std::optional<double> number = lone_number(*constant);
    const std::optional<double> in_twin = lone_number(dynamic_cast<const ops::Constant&>(twin));
    const auto value = number && in_twin ? batch_sized(*number, *in_twin, constant->type.dtype) : std::nullopt;
    if (!value) return nullptr;
    inputs = {value->id()};
    return std::make_shared<ops::Reshape>(constant->type.shape);
  }

  // A mean over no targets is 0 here, and not NaN.
  void allow_empty_mean(const Op& op, std::vector<ValueId>& inputs) {
    const auto* function = op.as<ops::Elementwise>();
    if (function == nullptr || function->program.instructions.back().op != ops::ScalarOp::div || inputs.size() != 2)
      return;
    const Terms of_divisor = terms_[inputs[1]];
    if (!terms_[inputs[0]].has_sum() || std::ranges::none_of(of_divisor.all, &Term::count)) return;
    const ops::Tensor divisor(graph_, inputs[1]);
    inputs[1] = where(logical_and(divisor == 0, ops::Tensor(graph_, inputs[0]) == 0), 1, divisor).id();
    terms_[inputs[1]] = of_divisor;
  }

  void copy(const Node& node) {
    std::vector<ValueId> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId input) { return copy_of(input).id(); });
    if (node.inputs.size() == 2) allow_empty_mean(*node.op, inputs);
    std::shared_ptr<const Op> op = for_any_size(node, inputs);
    if (!op) return give_up(node, "computes with the size of the batch, and does not just multiply or divide by it");
    std::vector<Terms> given(inputs.size());
    std::ranges::transform(inputs, given.begin(), [&](ValueId input) { return terms_[input]; });
    const std::vector<ValueId> outputs = graph_.add_node(std::move(op), std::move(inputs));
    const std::optional<Terms> terms = terms_after(graph_.nodes().back(), given);
    if (!terms) return give_up(node, "is not linear in a sum over the batch");
    for (size_t output = 0; output < outputs.size(); ++output) {
      copies_[node.outputs[output]] = outputs[output];
      terms_[outputs[output]] = *terms;
    }
  }

  const BatchTrace& trace_;
  LossFormula& formula_;
  Graph& graph_;
  std::map<ValueId, ValueId> copies_;  ///< By the traced value.
  std::map<ValueId, Terms> terms_;     ///< By the copy.
  const Node* product_ = nullptr;
};

LossFormula::LossFormula(const BatchTrace& trace) {
  if (const auto powers = trace.is_complete() ? powers_within_sums(trace) : std::nullopt) {
    Reader(trace, *this).read(*powers);
  } else {
    interaction_ = trace.interaction();
    expect(interaction_.has_value(), "a loss that cannot be split has a reason");
  }
}

LossFormula::Arguments LossFormula::arguments_in(Graph& pass, int64_t batch) const {
  const auto find = [&](const Sum& sum) {
    const std::vector<ValueId> candidates = reductions_of(pass, sum.origin);
    expect(sum.index < candidates.size() &&
               pass.values()[candidates[sum.index]].type == graph_.values()[sum.argument].type,
           "a loss has the same sums at every batch size");
    return ops::Tensor(pass, candidates[sum.index]);
  };
  Arguments arguments{.samples = ops::full(pass, {}, static_cast<double>(batch))};
  for (const Sum& sum : sums_) arguments.sums.push_back(find(sum));
  for (const Sum& count : counts_) arguments.counts.push_back(find(count));
  return arguments;
}

LossFormula::Arguments LossFormula::extrapolated(const Arguments& of_pass, std::vector<ops::Tensor> counts,
                                                 ops::Tensor samples) const {
  std::map<ValueId, ValueId> replacements;
  for (size_t index = 0; index < counts.size(); ++index) {
    const ops::Tensor own = of_pass.counts.at(index);
    counts[index] = cast(counts[index], own.dtype());
    replacements[own.id()] = counts[index].id();
  }
  std::vector<ops::Tensor> sums = with_replaced(of_pass.sums, std::move(replacements));
  for (size_t index = 0; index < sums.size(); ++index) {
    const int power = 1 + sums_[index].power;
    const ops::Tensor ratio = samples / of_pass.samples;
    if (power != 0) sums[index] = sums[index] * (power == 1 ? ratio : pow(ratio, power));
  }
  return {.sums = std::move(sums), .counts = std::move(counts), .samples = samples};
}

ops::Tensor LossFormula::operator()(const Arguments& arguments) const {
  Graph& pass = arguments.samples.graph();
  std::map<ValueId, ValueId> ids{{samples_, arguments.samples.id()}};
  for (size_t index = 0; index < sums_.size(); ++index) ids[sums_[index].argument] = arguments.sums.at(index).id();
  for (size_t index = 0; index < counts_.size(); ++index)
    ids[counts_[index].argument] = arguments.counts.at(index).id();
  const std::vector<ValueId> inputs = inputs_of(pass);
  for (const Weight& weight : weights_) ids[weight.argument] = inputs.at(weight.index);
  pass.append(graph_, std::vector{loss_}, ids);
  return reshape(ops::Tensor(pass, ids.at(loss_)), {});
}

}  // namespace lockstep::batch
