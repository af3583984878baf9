#include <algorithm>
#include <cmath>

#include "lockstep/core/text.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/setup/archive.hpp"
#include "lockstep/train/diagnosis.hpp"
#include "lockstep/train/train.hpp"
#include "train/recovery/incident.hpp"

namespace lockstep {
namespace {

// Kernels trust shapes and labels, and an incident may have come from anywhere.
void check_fit(const Incident& incident, const Model& model, const std::filesystem::path& folder) {
  for (const Parameter& parameter : model.parameters()) {
    if (!parameter.persistent) continue;
    const LazyTensor* found = incident.weights.find(parameter.name);
    if (found == nullptr || found->type != parameter.stored_type()) {
      refuse("{} is damaged: its weights have no {} of shape {}", folder.string(), parameter.name,
             to_string(parameter.stored_type().shape));
    }
  }
  const TargetRequest& targets = model.loss().targets;
  if (!targets.wants_classes() || model.objective().traits().classes == 0) return;
  for (const int32_t label : elements_of<int32_t>(incident.batch().target())) {
    if (!targets.ignores(label) && (label < 0 || label >= model.objective().traits().classes)) {
      refuse("{} is damaged: its batch has the label {}, which the model lacks", folder.string(), label);
    }
  }
}

std::string tabulate(const std::vector<TensorRange>& ranges) {
  size_t width = 6;
  for (const TensorRange& range : ranges) width = std::max(width, range.name.size());
  std::string table = fmt::format("{:{}}  {:24} {:>11} {:>11}", "tensor", width, "op", "min", "max");
  for (const TensorRange& range : ranges) {
    table += fmt::format("\n{:{}}  {:24} ", range.name, width, range.op);
    table += range.min <= range.max ? fmt::format("{:11.4g} {:11.4g}", range.min, range.max) : std::string(23, ' ');
    if (range.nonfinite > 0) table += fmt::format("  <- {} of {} not finite", range.nonfinite, range.elements);
  }
  return table;
}

std::string blame(const TensorRange& bad, const Batch& batch, const Model& model) {
  const Diagnosis data = find_bad_samples(batch, model, {});
  if (!data.sample_ids.empty()) {
    return fmt::format("The fault is in the data: the {} of sample {} is not finite.", data.tensor.value(),
                       data.sample_ids.front());
  }
  if (bad.op.empty()) return fmt::format("The fault is older than this step: {} was bad before it began.", bad.name);
  return fmt::format("The first bad tensor is {}. {}", bad.name, bad.blame_op());
}

// For a step in which every tensor is finite.
std::string compare(const Incident& then, const StepReport& now) {
  if (!std::isfinite(now.loss) || !std::isfinite(now.grad_norm)) {
    return "Every tensor is finite, but the sum of the losses or of the gradients' squares overflows.";
  }
  const std::string figures =
      fmt::format("Every tensor is finite. The loss is {:.4g} and the gradient norm {:.4g}", now.loss, now.grad_norm);
  if (then.guard == name_of(GuardKind::stall)) return figures + ". Look for where the ranges shrink to a point.";
  if (now.loss >= then.loss / 2 && now.grad_norm >= then.grad_norm / 2) {
    return figures + ", as in the run. Look for where the ranges first grow large.";
  }
  return figures +
         ".\nThe replay is clean, though it had the same weights and samples. Unless the incident was a drill, the "
         "hardware is suspect: test the memory of that rank's host or GPU.";
}

}  // namespace

void replay(const Environment& environment, const std::filesystem::path& folder) {
  World& world = environment.world;
  Incident incident;
  std::optional<Model> model;
  world.together("loading the incident", [&] {
    if (world.size() > 1) refuse("replay runs in one process.\n  Start it without a launcher.");
    incident = open_incident(folder);
  });
  incident.options = with_saved_archive(world, std::move(incident.options), folder, incident.archive);
  world.together("building the model", [&] {
    model.emplace(fit_model(incident.options, incident.data));
    check_fit(incident, *model, folder);
    model->keep_frozen_as_in(incident.weights);
  });

  const Batch batch = incident.batch();
  Device device = environment.open_device(incident.options);
  // No update is applied, so the run's own optimizer would only take memory.
  const Config plain_sgd = Config::parse(R"({"type": "sgd"})", "the replay's optimizer");
  Runtime runtime(world, device, *model,
                  {.global_batch = batch.samples,
                   .micro_batch = incident.micro_batch,
                   .train_samples = batch.samples,
                   .train_lengths = [&](int64_t index) { return incident.lengths[index]; },
                   .optimizer = read_optimizer_options(plain_sgd.root()),
                   .capture = false});
  runtime.set_weights(incident.weights);

  const auto say = [&](std::string text) { environment.terminal.publish(Notice{.text = std::move(text)}); };
  say(fmt::format("In the run, {}\n\nStep {} again, op by op, on {}:\n", incident.message, incident.step,
                  count_of(batch.samples, "sample")));
  const std::vector<TensorRange> ranges = trace(runtime, batch);
  say(tabulate(ranges) + "\n");
  if (ranges.back().nonfinite > 0) return say(blame(ranges.back(), batch, *model));
  Executor executor(runtime);
  say(compare(incident, measure_step(executor, batch)));
}

}  // namespace lockstep
