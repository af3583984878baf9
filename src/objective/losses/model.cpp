// The loss that the model itself returns. It has been divided already, by a count that differs from pass to pass. So
// each pass gives its part of the whole batch's loss times that count, as the other losses do.

#include <algorithm>
#include <utility>

#include "lockstep/core/text.hpp"
#include "lockstep/objective/loss_options.hpp"
#include "lockstep/ops/loss.hpp"
#include "objective/batch/loss_formula.hpp"
#include "objective/regression.hpp"

namespace lockstep::losses {
namespace {

using batch::LossFormula;
using ops::Tensor;

Tensor lone_term(Tensor loss, Tensor targets, Tensor count) {
  static_assert(sizeof(ops::LossTerm) == 4 * sizeof(float));
  std::vector columns{loss, targets, full_like(count, 0), count};
  for (Tensor& column : columns) column = reshape(column, {1, 1});
  return cat(columns, 1);
}

// With a count of 1 the formula gives the plain sums, which a pass without targets has too.
Tensor term_over_count(const LossFormula& formula, LossFormula::Arguments arguments) {
  const Tensor count = reshape(cast(arguments.counts.front(), DType::f32), {});
  arguments.counts = {full_like(arguments.counts.front(), 1)};
  Tensor loss = formula(arguments);
  if (formula.has_offset()) {
    for (Tensor& sum : arguments.sums) sum = full_like(sum, 0);
    loss = loss + ((count - 1) * formula(arguments));
  }
  return lone_term(loss, count, where(count == 0, 0, maximum(count, 1)));
}

// The formula is linear in the sums. So the whole batch's loss is the mean of the losses that it would have if all of
// it were like one pass or another, weighted by their samples.
Tensor term_of_whole_batch(const LossFormula& formula, const LossFormula::Arguments& of_pass,
                           const LossInputs& inputs) {
  const Tensor samples = of_pass.samples;
  std::vector counted{reshape(samples, {1})};
  for (const Tensor& count : of_pass.counts) counted.push_back(reshape(cast(count, DType::f32), {-1}));
  const Tensor whole(samples.graph(), inputs.over_whole_batch(cat(counted, 0).id()));

  std::vector<Tensor> counts;
  int64_t taken = 1;
  for (const Tensor& count : of_pass.counts) {
    counts.push_back(reshape(slice(whole, 0, taken, taken + count.numel()), count.shape()));
    taken += count.numel();
  }
  const Tensor loss = formula(formula.extrapolated(of_pass, std::move(counts), reshape(slice(whole, 0, 0, 1), {})));
  return lone_term(loss * samples, samples, samples);
}

const NamedValue& output_named(const std::vector<NamedValue>& outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &NamedValue::name);
  if (found == outputs.end()) refuse("the model returns its output {} in only one of train() and eval()", quote(name));
  return *found;
}

/// The name of the output that is the loss, which is checked.
std::string find_loss(const ModelOutline& model, bool training) {
  const ForwardPass pass = model.build(2, training);
  const std::vector<NamedValue>& outputs = pass.values.outputs;
  const NamedValue& loss =
      model.loss_output.empty() ? usual_loss(pass.graph, outputs) : output_named(outputs, model.loss_output);
  const TensorType type = pass.graph.values()[loss.value].type;
  if (type.elements() == 1 && type.dtype == DType::f32) return loss.name;
  const bool is_batched = !type.shape.empty() && type.shape.front() == pass.batch;
  refuse(
      "the model's own loss is its output{}, which must be a single float, but is {}{}{}\n"
      "  If those are losses, return their mean(). If they are predictions, set \"loss.type\" to another loss.",
      outputs.size() > 1 ? " " + quote(loss.name) : "", name_of(type.dtype),
      is_batched ? to_batch_string(type.shape) : to_string(type.shape), training ? "" : " after eval()");
}

/// The fewest classes of a cross-entropy that gets the labels as they are, or 0.
int64_t classes_of_labels(const ModelOutline& model) {
  const Graph& graph = *model.graph;
  int64_t fewest = 0;
  for (const Node& node : graph.nodes()) {
    const auto* loss = node.op->as<ops::CrossEntropy>();
    if (loss == nullptr || loss->options.ignore_index != TargetRequest::default_ignore_index) continue;
    // `ops::cross_entropy` gives its kernel `where(is_class, labels, ignore_index)`.
    const Node* source = graph.producer(node.inputs[1]);
    ValueId labels = source != nullptr && source->inputs.size() == 2 ? source->inputs[1] : node.inputs[1];
    while ((source = graph.producer(labels)) != nullptr && source->op->is_view()) labels = source->inputs.front();
    if (std::ranges::count(model.values.targets, labels) == 0) continue;
    const int64_t classes = element_count(graph.shape(node.inputs[0])) / element_count(graph.shape(labels));
    fewest = fewest == 0 ? classes : std::min(fewest, classes);
  }
  return fewest;
}

/// In training, or in evaluation.
struct LossOfMode {
  LossOfMode(const ModelOutline& model, bool training)
      : name(find_loss(model, training)),
        formula(batch::BatchTrace(model.build, training, [this](const LossInputs& inputs) { return in(inputs); })) {}

  ValueId in(const LossInputs& inputs) const { return output_named(inputs.outputs, name).value; }

  std::string name;
  LossFormula formula;
};

class OwnLoss final : public Regression {
 public:
  explicit OwnLoss(const ModelOutline& model)
      : Regression(model), training_(model, true), evaluation_(model, false), label_limit_(classes_of_labels(model)) {}

  ObjectiveTraits traits() const override { return {.label_limit = label_limit_}; }

  std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const override {
    const LossOfMode& loss = of_mode(with_gradient);
    const LossFormula& formula = loss.formula;
    const int64_t size = graph.shape(inputs.inputs.front()).front();
    if (formula.weighting() == batch::Weighting::samples) {
      const Tensor samples = ops::full(graph, {}, static_cast<double>(size));
      return {lone_term(Tensor(graph, loss.in(inputs)) * samples, samples, samples).id()};
    }
    LossFormula::Arguments arguments = formula.arguments_in(graph, size);
    if (formula.weighting() == batch::Weighting::count) return {term_over_count(formula, std::move(arguments)).id()};
    return {term_of_whole_batch(formula, arguments, inputs).id()};
  }

  std::vector<ValueId> differentiated(const LossInputs& inputs) const override { return {training_.in(inputs)}; }

  int64_t batch_counts(bool training) const override {
    const LossFormula& formula = of_mode(training).formula;
    return formula.weighting() == batch::Weighting::whole_batch ? 1 + formula.count_elements() : 0;
  }

  std::optional<Interaction> interaction(const BuildForward& /*build*/, bool training) const override {
    return of_mode(training).formula.interaction();
  }

  ChanceLevel chance(const Dataset& /*train*/, const std::optional<Dataset>& /*eval*/) const override { return {}; }

 private:
  const LossOfMode& of_mode(bool training) const { return training ? training_ : evaluation_; }

  LossOfMode training_;
  LossOfMode evaluation_;
  int64_t label_limit_;
};

}  // namespace

// What it asks of the labels is known only once the archive is open.
LossOptions read_model(const Section& /*section*/) { return own_loss(std::nullopt); }

}  // namespace lockstep::losses

namespace lockstep {

const NamedValue& usual_loss(const Graph& graph, const std::vector<NamedValue>& outputs) {
  const auto named = std::ranges::find(outputs, "loss", &NamedValue::name);
  if (named != outputs.end()) return *named;
  const auto is_scalar = [&](const NamedValue& output) { return graph.values()[output.value].type == TensorType{}; };
  return std::ranges::count_if(outputs, is_scalar) == 1 ? *std::ranges::find_if(outputs, is_scalar) : outputs.at(0);
}

LossOptions own_loss(std::optional<DType> labels) {
  using Type = TargetRequest::Type;
  const Type of_labels = labels == DType::f32 ? Type::values : Type::class_indices;
  return {.type = "model",
          .targets = {.type = labels ? of_labels : Type::none,
                      .ignore_index = TargetRequest::default_ignore_index,
                      .as_given = true,
                      .asked_by = "forward"},
          .fit = [](const ModelOutline& model) { return std::make_shared<losses::OwnLoss>(model); }};
}

}  // namespace lockstep
