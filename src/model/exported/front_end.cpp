#include <algorithm>
#include <iterator>
#include <memory>

#include "lockstep/aten/evaluation_warnings.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"
#include "model/exported/expected_nonfinite.hpp"
#include "model/exported/forward.hpp"
#include "model/exported/outputs.hpp"
#include "model/front_ends.hpp"

namespace lockstep {
namespace exported {
namespace {

/// Among the extra files that `lockstep.save_model` adds.
constexpr std::string_view evaluation_member = "lockstep_eval.json";

/// Owns the programs that its module points to.
struct OpenModule {
  std::shared_ptr<const pt2::Archive> archive;
  std::shared_ptr<const pt2::Program> evaluation;  ///< Null if the archive has none.
  Module module;
};

ModelOptions read_exported(const Section& model, const ModelContext& /*context*/) {
  const auto path = model.optional_path("path", "the archive from lockstep.save_model or torch.export.save; required");
  if (!path)
    model.reject("path", "is missing. Name the .pt2 file that lockstep.save_model or torch.export.save wrote.");
  return {.exported = ExportedOptions{
              .path = path.value_or(""),
              .output = model.optional_text(
                  "output",
                  "which output is the prediction, by its key or its position in a tuple; by default \"logits\", or "
                  "else the first with a row for each sample")}};
}

std::shared_ptr<const pt2::Program> read_evaluation(const pt2::Archive& archive) {
  const std::optional<FileContent> text = archive.extra(evaluation_member);
  if (!text) return nullptr;
  auto program = std::make_shared<const pt2::Program>(pt2::parse_program(as_text(text->bytes()), text->name()));
  const auto arguments_of = [](const pt2::Program& one) {
    std::vector<std::string> names;
    for (const pt2::Input& input : one.inputs) {
      if (input.kind == pt2::Input::Kind::user) names.push_back(input.name);
    }
    return names;
  };
  if (arguments_of(*program) != arguments_of(archive.program())) {
    refuse("{}: its graph for evaluation takes other arguments than that for training.\n  Export it again.",
           archive.file().name());
  }
  return program;
}

/// The first op with a flag of the mode, if all such flags are off, as `eval()` leaves them.
const pt2::Node* sign_of_eval_mode(const pt2::Program& program) {
  const pt2::Node* first = nullptr;
  for (const pt2::Node& node : program.graph.nodes) {
    const auto is_no_dropout = [](const pt2::NamedArgument& input) {
      const double* rate = input.argument.as<double>();
      return (input.name == "p" || input.name == "dropout") && rate != nullptr && *rate == 0;
    };
    for (const pt2::NamedArgument& input : node.inputs) {
      const bool* flag = input.name == "train" || input.name == "training" ? input.argument.as<bool>() : nullptr;
      if (flag != nullptr && *flag) return nullptr;
      if (flag != nullptr && first == nullptr && std::ranges::none_of(node.inputs, is_no_dropout)) first = &node;
    }
  }
  return first;
}

std::vector<Notice> notices_about(const OpenModule& open, const BufferWrites& writes, bool output_is_named) {
  const std::string& file = open.archive->file().name();
  const Forward& training = open.module.training;
  std::vector<Notice> notices;
  notices.reserve(writes.warnings.size());
  for (const std::string& warning : writes.warnings) notices.push_back({.text = warning, .warning = true});
  if (!open.evaluation) {
    for (const std::string& warning : aten::evaluation_warnings(*training.program))
      notices.push_back({.text = warning, .warning = true});
  }
  if (const pt2::Node* node = sign_of_eval_mode(*training.program)) {
    notices.push_back(
        {.text = fmt::format("{} seems to be exported in eval mode, so it trains without dropout, and batch "
                             "norms keep their statistics: see {} {}\n"
                             "  Unless that is meant, call model.train() and export it again.",
                             file, op_name(*node), node->where()),
         .warning = true});
  }
  const auto written = std::ranges::find_if(
      writes.written, [](const auto& entry) { return !entry.first.ends_with("num_batches_tracked"); });
  if (written != writes.written.end() && !open.evaluation) {
    notices.push_back(
        {.text = fmt::format("forward writes to {}, and {} does not say what eval() does instead, so each "
                             "evaluation computes that write, and then drops it\n"
                             "  To evaluate as PyTorch does, export with lockstep.save_model.",
                             quote(written->first), file),
         .warning = true});
  }
  if (!output_is_named && predictions_of(*training.program).size() > 1) {
    notices.push_back(
        {.text = fmt::format("The model returns {}. Its prediction is {}, unless model.output names another.",
                             list_outputs(*training.program),
                             quote(training.program->outputs[training.prediction.value_or(0)].name))});
  }
  return notices;
}

Forward evaluation_of(const Forward& training, const pt2::Program* stored, const std::optional<std::string>& output) {
  if (stored == nullptr) {
    return {.program = training.program, .mode = aten::Mode::evaluation, .prediction = training.prediction};
  }
  // A model may return its side outputs in training alone.
  const bool has_choice = predictions_of(*stored).size() > 1;
  return {.program = stored, .prediction = pick_prediction(*stored, has_choice ? output : std::nullopt)};
}

}  // namespace
}  // namespace exported

FrontEnd exported_front_end() {
  return {.name = "exported", .misnomers = {"pt2", "pytorch", "torch", "export"}, .read = exported::read_exported};
}

ForwardSignature signature_of(const pt2::Program& program, const DataOffer& data) {
  ForwardSignature signature{.returns_loss = exported::returns_loss(program)};
  for (const auto& [name, argument] : exported::match_arguments(program, data)) {
    if (argument.input.empty()) continue;
    signature.input = argument.shape;
    signature.takes_bytes = argument.dtype == pt2::ScalarType::u8;
  }
  if (const std::optional<size_t> index = exported::pick_prediction(program, std::nullopt)) {
    const auto& output = std::get<pt2::Argument::TensorName>(program.outputs[*index].value.value);
    const Shape shape = sizes_at(program.graph.meta(output.name).sizes, 1);
    signature.prediction.emplace(shape.begin() + 1, shape.end());
  }
  return signature;
}

void use_archive(ModelOptions& options, pt2::Archive archive, const DataOffer& data) {
  using namespace exported;  // NOLINT(google-build-using-namespace)
  ExportedOptions& found = options.exported.value();
  found.archive = std::make_shared<const pt2::Archive>(std::move(archive));
  const pt2::Program& program = found.archive->program();
  const std::shared_ptr<const pt2::Program> evaluation = read_evaluation(*found.archive);
  std::vector<const pt2::Program*> programs{&program};
  if (evaluation) programs.push_back(evaluation.get());

  const BufferWrites writes = find_buffer_writes(program);
  const ModuleNames names(program);
  const Forward training{.program = &program, .prediction = pick_prediction(program, found.output)};
  const auto open = std::make_shared<const OpenModule>(
      OpenModule{.archive = found.archive,
                 .evaluation = evaluation,
                 .module = {.names = names,
                            .state = read_module_state(*found.archive, programs, writes, names),
                            .arguments = match_arguments(program, data),
                            .training = training,
                            .evaluation = evaluation_of(training, evaluation.get(), found.output)}});

  options.forward = [open](ModelBuilder& model) {
    if (model.data().sample.is_uneven()) {
      refuse(
          "an exported model cannot take chats or a table's text, whose samples are packed into one row\n  Use a "
          "preset such as llama or bert, or give it token ids of one length in an npy file.");
    }
    return add_forward(model, open->module);
  };
  options.initial_value = [open](const Parameter& tensor, uint64_t /*seed*/) {
    return value_in(*open->archive, tensor);
  };
  for (const auto& [name, argument] : open->module.arguments) {
    const DType dtype = is_floating(argument.dtype) ? DType::f32 : DType::i32;
    if (argument.source == ForwardArgument::Source::labels) {
      found.labels_argument = {.name = name, .type = {.shape = argument.shape, .dtype = dtype}, .is_target = true};
    }
    if (dtype == DType::i32 && !argument.input.empty()) options.id_inputs.insert(argument.input);
    if (dtype == DType::f32 && argument.source != ForwardArgument::Source::ones) {
      found.expected_nonfinite[argument.input] = expected_nonfinite(program, name);
    }
    if (argument.dtype == pt2::ScalarType::u8) found.takes_bytes = true;
  }
  found.predicts = training.prediction.has_value();
  found.computes_loss = returns_loss(program) && (found.labels_argument || training.prediction != 0 ||
                                                  std::ranges::count(program.outputs, "loss", &pt2::Output::name) > 0);
  found.state_dict = open->module.state.state_dict;
  std::ranges::move(notices_about(*open, writes, found.output.has_value()), std::back_inserter(found.notices));
  for (const auto& [name, from_batch] : writes.written) {
    if (from_batch) found.buffers_from_batch.push_back(name);
  }
}

}  // namespace lockstep
