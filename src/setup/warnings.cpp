#include "lockstep/setup/warnings.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/setup/evaluation_interval.hpp"

namespace lockstep {
namespace {

std::optional<Shape> convolved_channels_last_image(const RunSetup& setup) {
  if (setup.options.model.exported) return std::nullopt;  // Its samples have the very shape that it was made for.
  const ModelGraph single = setup.model.build(1, Pass::predict);
  for (const Node& node : single.graph.nodes()) {
    if (node.op->kind() != ops::Conv2d::name || std::ranges::count(single.layer_inputs, node.inputs[0]) == 0) continue;
    const Shape batch = single.graph.shape(node.inputs[0]);
    if (batch[1] > 4 && batch.back() <= 4 && batch.back() != 2) return Shape(batch.begin() + 1, batch.end());
  }
  return std::nullopt;
}

// Its loss on text falls to nothing, held out too, and it has learnt no more than to copy.
const LayerInfo* layer_that_sees_its_target(const Model& model) {
  if (!model.sample().has_target() || model.input().dtype != DType::i32 || model.input() != model.target())
    return nullptr;
  const auto found =
      std::ranges::find_if(model.layers(), [](const LayerInfo& layer) { return layer.causal_remedy.has_value(); });
  return found == model.layers().end() ? nullptr : &*found;
}

// The loss is then low even if the model never finds the rare class.
bool has_rare_class(const RunSetup& setup) {
  const std::vector<int64_t>& counts = setup.data.train.targets().class_counts;
  if (counts.empty() || !setup.model.objective().traits().reports_classes) return false;
  const int64_t commonest = std::ranges::max(counts);
  return std::ranges::any_of(counts, [&](int64_t count) { return count > 0 && 20 * count < commonest; });
}

// The scores could then be perfect, though the model never finds that class.
std::optional<std::string> class_that_is_not_evaluated(const RunSetup& setup) {
  if (!setup.data.eval || !setup.model.objective().traits().reports_classes) return std::nullopt;
  const std::vector<int64_t>& trained = setup.data.train.targets().class_counts;
  const std::vector<int64_t>& evaluated = setup.data.eval->targets().class_counts;
  const std::vector<std::string>& names = setup.data.train.encoding().class_names;
  for (size_t label = 0; label < trained.size(); ++label) {
    if (trained[label] == 0 || (label < evaluated.size() && evaluated[label] > 0)) continue;
    return label < names.size() ? names[label] : std::to_string(label);
  }
  return std::nullopt;
}

// Groups follow the schedule in proportion to optimizer.lr, which is easily left at its default if nothing trains at
// it.
std::optional<std::string> min_lr_of_unused_rate(const RunSetup& setup) {
  const OptimizerOptions& optimizer = setup.options.optimizer;
  const double min_lr = setup.options.schedule.min_lr;
  const ParameterGroup* fastest = nullptr;
  for (const Parameter& parameter : setup.model.parameters()) {
    if (parameter.role != Role::trained) continue;
    const ParameterGroup& group = optimizer.group_of(parameter);
    if (group.lr == optimizer.lr()) return std::nullopt;
    if (fastest == nullptr || group.lr > fastest->lr) fastest = &group;
  }
  if (min_lr == 0 || fastest == nullptr || fastest->lr == 0) return std::nullopt;
  return fmt::format(
      "schedule.min_lr is for a rate of {:g}, which no tensor has, so the rate of {} goes from {:g} to {:g}\n"
      "  To have it end at {:g}, set optimizer.lr to {:g}.",
      optimizer.lr(), fastest->key, fastest->lr, min_lr * optimizer.lr_scale(*fastest), min_lr, fastest->lr);
}

// A GAN that returns its critic's loss first would train its generator on that too.
std::optional<std::string> loss_that_all_descend(const RunSetup& setup) {
  const OptimizerOptions& optimizer = setup.options.optimizer;
  const std::vector<std::string>& losses = setup.model.loss_names();
  if (losses.size() > 1 || losses.front().empty() || losses.front() == "loss") return std::nullopt;
  for (const Parameter& parameter : setup.model.parameters()) {
    const ParameterGroup& group = optimizer.group_of(parameter);
    if (parameter.role != Role::trained || !group.loss.empty()) continue;
    return fmt::format(
        "every tensor descends the loss {}, also {}, since that is the model's first output\n  Unless that is meant, "
        "set {}.",
        quote(losses.front()), quote(parameter.name), quote(group.key + ".loss"));
  }
  return std::nullopt;
}

std::vector<std::string> warnings_about(const RunSetup& setup) {
  std::vector<std::string> warnings;
  if (const std::vector<std::string>& unused = setup.model.unused_parameters(); !unused.empty()) {
    warnings.push_back(fmt::format("no gradient of the loss reaches {}, so training leaves {} alone, as PyTorch does",
                                   list_names(unused), unused.size() == 1 ? "it" : "them"));
  }
  if (const std::optional<Shape> image = convolved_channels_last_image(setup)) {
    warnings.push_back(
        fmt::format("each sample is {}, which conv2d takes for {} channels\n"
                    "  If the channels are the last axis, save images.transpose(0, 3, 1, 2) instead.",
                    to_string(*image), image->front()));
  }
  if (const LayerInfo* layer = layer_that_sees_its_target(setup.model)) {
    warnings.push_back(
        fmt::format("layer {} ({}) lets a token see the later ones\n"
                    "  If the labels are the next tokens, that gives them away. {}",
                    layer->name, layer->type, layer->causal_remedy.value_or("")));
  }
  if (const Shape& input = setup.model.input().shape; !input.empty() && input.front() > setup.model.max_context()) {
    warnings.push_back(
        fmt::format("the data's context of {} is beyond the model's max_position_embeddings, {}, which is all that "
                    "generate will use\n"
                    "  Shorten the context. To teach the model a longer one, raise model.max_position_embeddings.",
                    input.front(), setup.model.max_context()));
  }
  if (const auto& warning_about = setup.options.loss.warning_about) {
    if (const std::optional<std::string> warning = warning_about(setup.data.train)) warnings.push_back(*warning);
  }
  if (!setup.data.eval && has_rare_class(setup)) {
    warnings.emplace_back(
        "a class is rare, and without evaluation data the verdict cannot say if it is never predicted\n"
        "  Set data.holdout. If it is missed, set loss.class_weights to \"balanced\".");
  }
  if (const std::optional<std::string> name = class_that_is_not_evaluated(setup)) {
    warnings.push_back(
        fmt::format("the evaluation data has no sample of the class {}, so no score shows if it is found\n"
                    "  Raise data.holdout, or put some in data.eval.",
                    quote(*name)));
  }
  if (setup.options.schedule.warmup_steps > setup.total_steps()) {
    warnings.push_back(fmt::format("the run ends after {}, within its warm-up of {}, and never reaches optimizer.lr",
                                   count_of(setup.total_steps(), "step"), setup.options.schedule.warmup_steps));
  }
  if (const std::optional<std::string> warning = loss_that_all_descend(setup)) warnings.push_back(*warning);
  if (const std::optional<std::string> warning = min_lr_of_unused_rate(setup)) warnings.push_back(*warning);
  const double initial_weights_fraction =
      std::pow(setup.options.optimizer.ema_decay.value_or(0), static_cast<double>(setup.total_steps() - 1));
  if (initial_weights_fraction > 0.1 && setup.options.optimizer.ema_decay && !setup.options.data.reading.resumes) {
    warnings.push_back(
        fmt::format("after {}, the weights of step 1 are still {:.0f}% of the average that is evaluated and exported\n"
                    "  Lower optimizer.ema_decay, or train longer.",
                    count_of(setup.total_steps(), "step"), 100 * initial_weights_fraction));
  }
  if (const std::vector<std::string>& losses = setup.model.loss_names();
      losses.size() > 1 && setup.options.train.patience) {
    warnings.push_back(
        fmt::format("train.patience watches the loss {} alone\n  If the losses pull against each other, as in a GAN, "
                    "it will stop a healthy run.",
                    quote(losses.front())));
  }
  if (least_patient_steps(setup) >= setup.total_steps()) {
    warnings.push_back(
        fmt::format("train.patience waits at least {} here, so it cannot end this run of {} early\n"
                    "  To count evaluations alone, set train.eval_every.",
                    count_of(least_patient_steps(setup), "step"), setup.total_steps()));
  }
  return warnings;
}

Notice describe_lora(const Model& model, const LoraOptions& lora) {
  const int64_t trained = count_trained(model.parameters());
  return {.text = fmt::format("LoRA of rank {} on {} trains {}, or {:.2g}% of the model.", lora.r,
                              count_of(std::ssize(adapted_layers(model.parameters())), "layer"),
                              count_of(trained, "parameter"),
                              100 * static_cast<double>(trained) / static_cast<double>(model.parameter_count()))};
}

}  // namespace

void tell_of(const RunSetup& setup, Listener& listener) {
  for (const Notice& notice : setup.data.notices) listener.publish(notice);
  if (const auto& exported = setup.options.model.exported) {
    for (const Notice& notice : exported->notices) listener.publish(notice);
  }
  if (const auto& lora = setup.options.model.lora) listener.publish(describe_lora(setup.model, *lora));
  for (const std::string& warning : warnings_about(setup)) listener.publish(Notice{.text = warning, .warning = true});
}

}  // namespace lockstep
