#include "export/export_config.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/data/format.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

bool knows_tokens(const SavedRun& saved) {
  return saved.options.data.format->holds_tokens && saved.encoding.id_count > 0;
}

/// How a sample was made from its file, without the paths of the machine that trained on it.
Json without_paths(Json source) {
  for (const char* key : {"path", "paths", "inputs", "labels", "tokenizer", "chat_template"}) source.erase(key);
  return source;
}

/// What whoever feeds the model must know of each named input.
Json describe_inputs(const SavedRun& saved) {
  const SampleSpec sample = saved.model.data().layer_sample();
  Json inputs = Json::object();
  for (const Field& input : sample.inputs()) {
    Json& described = inputs[input.name] = {{"dtype", name_of(input.type.dtype)}, {"shape", input.type.shape}};
    if (std::ranges::count(saved.encoding.byte_inputs, input.name) > 0) described["divisor"] = 255;
  }
  for (const size_t field : inputs_to_normalize(sample)) {
    if (saved.options.data.normalize) inputs[sample.fields[field].name]["normalized"] = true;
  }
  return inputs;
}

Json own_keys(const SavedRun& saved) {
  const Json& config = *saved.options.config;
  const Json& data = config.at("data");
  const Encoding& encoding = saved.encoding;

  Json fields = Json::object();
  if (saved.model.sample().inputs().size() == 1) fields["input_shape"] = saved.model.input().shape;
  if (saved.model.sample().has_named_inputs()) fields["inputs"] = describe_inputs(saved);
  if (encoding.input_divisor != 1) fields["input_divisor"] = encoding.input_divisor;
  if (data.contains("normalize")) fields["normalize"] = data.at("normalize");
  if (!encoding.class_names.empty()) fields["class_names"] = encoding.class_names;
  if (encoding.target_offset != 0 || encoding.target_scale != 1) {
    fields["target"] = {{"mean", encoding.target_offset}, {"std", encoding.target_scale}};
  }

  Json source = without_paths(data.at("train"));
  if (knows_tokens(saved)) source["tokenizer"] = encoding.files.empty() ? "bytes" : ".";
  Json model = config.at("model");
  for (const char* key : {"init_from", "revision", "path"}) model.erase(key);
  fields["lockstep"] = {{"step", saved.step},
                        {"data", source},
                        {"augment", data.value("augment", Json::array())},
                        {"model", model},
                        {"loss", config.at("loss")}};
  return fields;
}

}  // namespace

Json original_config(const SavedRun& saved) {
  if (!saved.options.model.init_from) return Json::object();
  std::optional<std::filesystem::path> copy = copy_of_initial_weights(saved.folder);
  if (!copy) copy = copy_of_initial_weights(saved.folder / ".." / "..");
  return Json::parse(read_model_files(copy.value_or(*saved.options.model.init_from)).config);
}

Json export_config(const SavedRun& saved) {
  Json own = own_keys(saved);
  const auto library_config = saved.options.model.adapter.library_config;
  if (library_config == nullptr) return own;

  const Json original = original_config(saved);
  ExportedModel exported{.model = saved.model, .config = own, .original = original};
  if (knows_tokens(saved)) {
    const Tokenizer tokenizer(saved.encoding.files, "the checkpoint");
    exported.eos_token_id = tokenizer.end_of_text();
    exported.bos_token_id = tokenizer.begin_of_text() ? tokenizer.begin_of_text() : tokenizer.end_of_text();
  }
  Json config = library_config(exported);
  config.update(own);
  return config;
}

}  // namespace lockstep
