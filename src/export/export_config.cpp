#include "export/export_config.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/setup/description.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

const Shape& shape_of(const Model& model, std::string_view name) {
  return std::ranges::find(model.parameters(), name, &Parameter::name)->shape;
}

bool is_text(const Json& source) { return source.at("format") == "text" || source.at("format") == "tokens"; }

Json for_transformers(const SavedRun& saved, const Json& config) {
  const Json& model = config.at("model");
  Json fields{{"model_type", "gpt2"},
              {"architectures", {"GPT2LMHeadModel"}},
              {"vocab_size", shape_of(saved.model, "transformer.wte.weight").front()},
              {"n_positions", saved.model.max_context()},
              {"n_inner", model.value("n_inner", Json())}};
  for (const char* key :
       {"n_layer", "n_head", "n_embd", "activation_function", "layer_norm_epsilon", "tie_word_embeddings"}) {
    fields[key] = model.at(key);
  }
  for (const char* key : {"embd_pdrop", "attn_pdrop", "resid_pdrop"}) fields[key] = model.at("dropout");
  const bool knows_tokens = is_text(config.at("data").at("train")) && saved.encoding.id_count > 0;
  const Tokenizer tokenizer(saved.encoding.files, "the checkpoint");
  const auto known = [&](std::optional<int32_t> id) { return knows_tokens && id ? Json(*id) : Json(); };
  fields["bos_token_id"] = known(tokenizer.begin_of_text() ? tokenizer.begin_of_text() : tokenizer.end_of_text());
  fields["eos_token_id"] = known(tokenizer.end_of_text());
  return fields;
}

Json for_timm(const SavedRun& saved, const Json& config) {
  const Json& model = config.at("model");
  // timm has no small stem, and would load these weights into another model.
  if (model.at("stem") != "imagenet") return Json::object();
  const Json& data = config.at("data");
  const Shape& input = saved.model.input().shape;
  const Json normalize = data.value("normalize", Json::object());
  const auto per_channel = [&](const char* key, double otherwise) {
    const Json values = normalize.value(key, Json::array({otherwise}));
    return values.size() == 1 ? Json(static_cast<size_t>(input.front()), values.front()) : values;
  };
  Json fields{{"architecture", "resnet" + model.at("depth").dump()},
              {"num_classes", saved.model.output_shape().back()},
              {"pretrained_cfg",
               {{"input_size", input},
                {"interpolation", data.at("train").value("interpolation", "bilinear")},
                {"mean", per_channel("mean", 0)},
                {"std", per_channel("std", 1)},
                {"num_classes", saved.model.output_shape().back()},
                {"first_conv", "conv1"},
                {"classifier", "fc"}}}};
  if (input.front() != 3) fields["model_args"] = {{"in_chans", input.front()}};
  if (!saved.encoding.class_names.empty()) fields["label_names"] = saved.encoding.class_names;
  return fields;
}

/// How a sample was made from its file, without the paths of the machine that trained on it.
Json without_paths(Json source) {
  for (const char* key : {"path", "paths", "inputs", "labels", "tokenizer"}) source.erase(key);
  return source;
}

}  // namespace

Json export_config(const SavedRun& saved) {
  Json config = Json::parse(saved.options.resolved);
  const Json& data = config.at("data");
  const Encoding& encoding = saved.encoding;

  Json fields = Json::object();
  if (saved.options.model.type == ModelType::gpt2) fields = for_transformers(saved, config);
  if (saved.options.model.type == ModelType::resnet) fields = for_timm(saved, config);
  fields["input_shape"] = saved.model.input().shape;
  if (encoding.input_divisor != 1) fields["input_divisor"] = encoding.input_divisor;
  if (data.contains("normalize")) fields["normalize"] = data.at("normalize");
  if (!encoding.class_names.empty()) fields["class_names"] = encoding.class_names;
  if (encoding.target_offset != 0 || encoding.target_scale != 1) {
    fields["target"] = {{"mean", encoding.target_offset}, {"std", encoding.target_scale}};
  }

  Json source = without_paths(data.at("train"));
  if (is_text(source) && encoding.id_count > 0) source["tokenizer"] = encoding.files.empty() ? "bytes" : ".";
  config.at("model").erase("init_from");
  fields["lockstep"] = {{"step", saved.step},
                        {"data", source},
                        {"augment", data.value("augment", Json::array())},
                        {"model", config.at("model")},
                        {"loss", config.at("loss")}};
  if (fields.contains("pretrained_cfg")) fields["pretrained_cfg"]["crop_pct"] = crop_pct_of(fields);
  return fields;
}

std::string what_timm_does_otherwise(const Json& config) {
  const Json timm = config.value("pretrained_cfg", Json());
  if (timm.is_null() || timm.at("interpolation") == "bilinear") return "";
  const Json& size = timm.at("input_size");
  if (size.at(1) == size.at(2)) return "";
  return "\n  For a size that is not square, timm's transform is always bilinear. To predict as the run does, set the "
         "interpolation of its ResizeKeepRatio to bicubic.";
}

}  // namespace lockstep
