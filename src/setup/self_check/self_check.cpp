#include "lockstep/setup/self_check.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/text.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "setup/self_check/custom_functions.hpp"
#include "setup/self_check/sample_graph.hpp"

namespace lockstep::self_check {
namespace {

/// None if they agree.
std::optional<std::string> describe_difference(const Expected& expected, const HostTensor& actual) {
  if (actual.type.elements() != expected.elements) {
    return fmt::format("has {} values, and PyTorch's {}", actual.type.elements(), expected.elements);
  }
  const Sketch sketch = sketch_of(actual.values<float>());
  const double error = distance(sketch, expected.sketch);
  if (error <= expected.tolerance) return std::nullopt;
  if (std::isnan(error)) return "has a NaN, and PyTorch's has none";
  const double size = norm(expected.sketch);
  if (size == 0) return "is not 0, and PyTorch's is";
  return fmt::format("differs from PyTorch's by {:.3g}%, where rounding explains {:.2g}%", 100 * error / size,
                     100 * expected.tolerance / size);
}

std::string name_of_output(const pt2::Program& program, const Expected& output) {
  return program.outputs.size() == 1 ? "the output" : "the output " + program.outputs[std::stoul(output.name)].name;
}

/// Returns false if it does not fit in memory.
bool check_pass(World& world, Device& device, const pt2::Archive& archive, const pt2::Program& program,
                const Sample& sample, const SamplePass& pass) {
  if (pass.outputs.empty()) return true;
  const SampleGraph graph(archive, program, sample, pass);
  std::vector<std::string> outputs;
  std::vector<std::string> gradients;
  const auto compare = [&](size_t index, const HostTensor& result) {
    const bool is_output = index < pass.outputs.size();
    const Expected& expected = is_output ? pass.outputs[index] : pass.gradients[index - pass.outputs.size()];
    const std::optional<std::string> difference = describe_difference(expected, result);
    if (difference && is_output)
      outputs.push_back(fmt::format("{} {}", name_of_output(program, expected), *difference));
    if (difference && !is_output) gradients.push_back(fmt::format("the gradient of {} {}", expected.name, *difference));
  };
  if (!run_once(world, device, graph.graph(), graph.inputs(), graph.results(), compare)) return false;
  if (outputs.empty() && gradients.empty()) return true;

  // A wrong output spoils all gradients, and a wrong gradient those of the layers before it.
  const std::string others = outputs.empty() && gradients.size() > 1
                                 ? fmt::format(" ({} parameters differ, and this is the last)", gradients.size())
                                 : "";
  refuse(
      "{}: on the sample batch, in {} mode, {}{}\n"
      "  If the archive was changed after lockstep.save_model wrote it, save it again. If the model has a custom\n"
      "  autograd.Function, write that with detach(). Otherwise this is a bug in lockstep: please report it.",
      archive.file().name(), &pass == &sample.training ? "training" : "evaluation",
      outputs.empty() ? gradients.back() : outputs.front(), others);
}

Notice check_sample(World& world, Device& device, const pt2::Archive& archive) {
  const Sample sample = read_sample(archive).value();
  const std::optional<FileContent> text = archive.extra("lockstep_eval.json");
  if (!text) refuse_damaged_sample(archive, "the archive has no evaluation graph");
  const pt2::Program evaluation = pt2::parse_program(as_text(text->bytes()), text->name());
  if (!check_pass(world, device, archive, archive.program(), sample, sample.training) ||
      !check_pass(world, device, archive, evaluation, sample, sample.evaluation)) {
    return {.text =
                "the sample batch does not fit in memory, so the model is not checked against PyTorch.\n"
                "  Give lockstep.save_model an example of two samples.",
            .warning = true};
  }
  if (sample.training.outputs.empty()) {
    return {.text =
                "the sample batch has no usable results, so the model is not checked against PyTorch.\n"
                "  Give lockstep.save_model real data as its example.",
            .warning = true};
  }
  return {.text = fmt::format("On the sample batch, the outputs and {} match PyTorch's.",
                              count_of(std::ssize(sample.training.gradients), "gradient"))};
}

DeviceChoice choice_of(const Backend& backend) {
  if (backend.name() == "cuda") return DeviceChoice::cuda;
  return backend.name() == "cpu" ? DeviceChoice::cpu : DeviceChoice::reference;
}

}  // namespace
}  // namespace lockstep::self_check

namespace lockstep {

void check_export(ExportedOptions& exported) {
  const pt2::Archive& archive = *exported.archive;
  const std::optional<self_check::Sample> sample = self_check::read_sample(archive);
  if (!sample) self_check::check_for_custom_functions(archive, exported.notices);
  if (sample && sample->refusal) refuse("{}: {}", archive.file().name(), *sample->refusal);
}

Device open_checked_device(const Environment& environment, const RunOptions& options) {
  const pt2::Archive* archive = options.model.exported ? options.model.exported->archive.get() : nullptr;
  if (archive == nullptr || !self_check::has_sample(*archive)) return environment.open_device(options);
  World& world = environment.world;

  // In bf16, a deep network's gradients differ too much to tell right from wrong.
  RunOptions chosen = options;
  chosen.precision = PrecisionChoice::fp32;
  {
    Device device = environment.open_device(chosen);
    on_leader(world, "checking the model against PyTorch",
              [&] { environment.terminal.publish(self_check::check_sample(world, device, *archive)); });
    if (options.precision == PrecisionChoice::fp32) return device;
    chosen.device = self_check::choice_of(*device.backend);
  }
  chosen.precision = options.precision;
  return environment.open_device(chosen);
}

}  // namespace lockstep
