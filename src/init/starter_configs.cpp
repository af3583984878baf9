// The sizes here are modest, so that a first run on a CPU takes from seconds to minutes.

#include "init/starter_configs.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "init/lora_starters.hpp"
#include "init/setting.hpp"
#include "init/text_column_starter.hpp"
#include "init/text_field.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Starter starter_for(const TableOutline& table, const Setting& setting) {
  if (table.text) return text_column_starter(table, setting);
  const int64_t classes = std::ssize(table.class_counts);
  const int64_t batch = table.rows < 5000 ? 32 : 256;
  return {
      .finding = fmt::format("a table of {}. {}", count_of(table.rows, "row"), describe_task(table)),
      .config = fmt::format(
          R"({{
  "data": {{
    "train": {{
      "format": "csv",
      {path}{keys}
    }}{holdout}
  }},
  "model": {{
    "layers": [
      {{"type": "linear", "out_features": {width}}},
      {{"type": "relu"}},
      {{"type": "linear", "out_features": {width}}},
      {{"type": "relu"}},
      {{"type": "linear", "out_features": {outputs}}}
    ]
  }},
  {loss}
  "optimizer": {{"type": "adamw", "lr": 0.003}},
  "schedule": {{"type": "cosine"}},
  "train": {{"global_batch": {batch}, "epochs": {epochs}}},
  "checkpoint": {{"every": 200}}  // At each evaluation, so that --best can choose any of them.
}}
)",
          fmt::arg("path", setting.text_file("\n      ")), fmt::arg("keys", table_keys(table, setting.data)),
          fmt::arg("holdout", holdout_line(table.rows, setting)), fmt::arg("width", table.rows < 5000 ? 64 : 128),
          fmt::arg("outputs", std::max<int64_t>(classes, 1)), fmt::arg("loss", loss_line(table.class_counts)),
          fmt::arg("batch", batch), fmt::arg("epochs", epochs_for(table.rows < 5000 ? 500 : 3000, table.rows, batch))),
      .use = "predict RUN NEW.csv --out predictions.csv",
      .remarks = table.remarks};
}

Starter starter_for(const ImagesOutline& images, const Setting& setting) {
  const int64_t size = std::clamp<int64_t>(images.shorter_side, 8, 64);
  const int64_t batch = images.images < 2000 ? 32 : 128;
  const auto source = [&](const fs::path& path) {
    return fmt::format(R"({{"format": "images", "path": {}, "size": {}}})", setting.written(path), size);
  };
  std::string blocks;
  for (int64_t side = size, channels = 16; side >= 8; side /= 2, channels *= 2) {
    blocks += fmt::format(R"(
      {{"type": "conv2d", "out_channels": {}, "kernel_size": 3, "padding": 1, "bias": false}},
      {{"type": "batch_norm"}}, {{"type": "relu"}}, {{"type": "max_pool2d", "kernel_size": 2}},)",
                          channels);
  }
  return {.finding = fmt::format("{} of {} classes", count_of(images.images, "image"), images.classes),
          .config = fmt::format(
              R"({{
  "data": {{
    "train": {train},
    "normalize": {{"mean": 0.45, "std": 0.25}},
    // Add {{"type": "horizontal_flip"}} if a mirror image has the same class.
    "augment": [{{"type": "random_crop", "padding": {padding}}}]{eval}
  }},
  // A small net, from scratch. On photographs, fine-tuning does far better: see the example resnet18_finetune.json.
  "model": {{
    "layers": [{blocks}
      {{"type": "flatten"}},
      {{"type": "linear", "out_features": {classes}}}
    ]
  }},
  "optimizer": {{"type": "adamw", "lr": 0.002}},
  "schedule": {{"type": "cosine", "warmup_steps": 20}},
  "train": {{"global_batch": {batch}, "epochs": {epochs}}},
  "checkpoint": {{"every": 200}}  // At each evaluation, so that --best can choose any of them.
}}
)",
              fmt::arg("train", source(images.train)), fmt::arg("padding", std::max<int64_t>(size / 16, 1)),
              fmt::arg("eval",
                       images.eval ? ",\n    \"eval\": " + source(*images.eval) : holdout_line(images.images, setting)),
              fmt::arg("blocks", blocks), fmt::arg("classes", images.classes), fmt::arg("batch", batch),
              fmt::arg("epochs", epochs_for(images.images < 2000 ? 300 : 2000, images.images, batch))),
          .use = "predict RUN IMAGES --out predictions.csv"};
}

Starter starter_for(const TextOutline& text, const Setting& setting) {
  constexpr int64_t fewest_bytes = 200;
  constexpr int64_t batch = 12;
  if (text.bytes < fewest_bytes)
    refuse("{} has only {} of text, which is too little to learn from.", setting.data.path.string(),
           count_of(text.bytes, "byte"));
  const int64_t context = std::min<int64_t>(64, text.bytes / 40);
  // About two passes over a short text, which more would only teach by heart.
  const int64_t steps = std::clamp<int64_t>(round_up<int64_t>(2 * text.bytes / (batch * context), 100), 200, 2000);
  return {.finding = fmt::format("{} of text", format_bytes(text.bytes)),
          .config = fmt::format(R"({{
  "data": {{
    // Each byte is a token. For a model's own tokens, add "tokenizer": its Hugging Face folder.
    "train": {{"format": "text", {path}, {field}"context": {context}}}{holdout}
  }},
  // A small GPT, from scratch. To fine-tune a pretrained one, run lockstep init with --from.
  "model": {{"type": "gpt2", "n_layer": 4, "n_head": 4, "n_embd": 128, "n_positions": {context}}},
  "optimizer": {{"type": "adamw", "lr": 0.001, "betas": [0.9, 0.99]}},
  "schedule": {{"type": "cosine", "warmup_steps": {warmup}, "min_lr": 0.0001}},
  "train": {{"global_batch": {batch}, "steps": {steps}, "clip_grad_norm": 1.0}}
}}
)",
                                fmt::arg("path", setting.text_file()), fmt::arg("context", context),
                                fmt::arg("holdout", setting.holdout(text.bytes < 5'000'000 ? 0.1 : 0.01)),
                                fmt::arg("field", field_key(text)), fmt::arg("warmup", steps / 20),
                                fmt::arg("batch", batch), fmt::arg("steps", steps)),
          .use = "generate RUN --prompt \"The \"",
          .remarks = remarks_on_field(text, setting)};
}

Starter starter_for(const EdgesOutline& graph, const Setting& setting) {
  const int64_t batch = graph.edges < 2000 ? 128 : 512;
  return {.finding = fmt::format("{} between {}", count_of(graph.edges, "edge"), count_of(graph.nodes, "node")),
          .config = fmt::format(R"({{
  "data": {{
    // Each edge is ranked against this many random nodes.
    "train": {{"format": "edges", {path}, {header}"negatives": 5}}{holdout}
  }},
  "model": {{"type": "node_embedding", "dim": 32}},
  "loss": {{"type": "negative_sampling"}},
  "optimizer": {{"type": "adam", "lr": 0.01}},
  "train": {{"global_batch": {batch}, "epochs": {epochs}}},
  "checkpoint": {{"every": 100}}  // At each evaluation, so that --best can choose any of them.
}}
)",
                                fmt::arg("path", setting.text_file()),
                                fmt::arg("holdout", graph.edges < 10 ? "" : setting.holdout(0.1)),
                                fmt::arg("header", setting.data.no_header ? "\"header\": false, " : ""),
                                fmt::arg("batch", batch), fmt::arg("epochs", epochs_for(400, 2 * graph.edges, batch))),
          .use = "export RUN embeddings"};
}

[[noreturn]] void ask_for_chat_model(const Setting& setting) {
  refuse(
      "{} holds conversations, which fine-tune a pretrained chat model.\n  Name one, as in --from "
      "HuggingFaceTB/SmolLM2-135M-Instruct. To train on one key as plain text, name it with --field.",
      setting.data.path.string());
}

Starter starter_for(const ChatOutline& /*chats*/, const Setting& setting) { ask_for_chat_model(setting); }

/// The parts of a config for an exported model that depend on its data.
struct ExportedStarter {
  std::string data;
  std::string loss;  ///< Empty for the default.
  int64_t samples = 0;
};

ExportedStarter fit_to(const ForwardSignature& model, const TableOutline& table, const Setting& setting) {
  if (table.text) {
    refuse(
        "the column {} holds texts, which an exported model cannot read.\n  Give --from a Hugging Face encoder, or "
        "remove --text.",
        quote(table.text->name));
  }
  const bool has_one_score = table.class_counts.size() == 2 && element_count(model.prediction.value_or(Shape())) == 1;
  const std::string loss = has_one_score ? R"("loss": {"type": "bce_with_logits"},)" : loss_line(table.class_counts);
  return {.data = fmt::format("{{\n      \"format\": \"csv\",\n      {}{}\n    }}{}", setting.text_file("\n      "),
                              table_keys(table, setting.data), holdout_line(table.rows, setting)),
          .loss = model.returns_loss ? "" : "\n  " + loss,
          .samples = table.rows};
}

ExportedStarter fit_to(const ForwardSignature& model, const ImagesOutline& images, const Setting& setting) {
  if (model.input.size() != 3) {
    refuse("{} holds images, but the model takes {}.", setting.data.path.string(),
           to_batch_string(batched(1, model.input)));
  }
  const auto source = [&](const fs::path& path) {
    return fmt::format(R"({{"format": "images", "path": {}, "size": [{}, {}]}})", setting.written(path), model.input[1],
                       model.input[2]);
  };
  const std::string_view normalize = R"(,
    // ImageNet's values. Give those that the model was trained with, if it was.
    "normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]})";
  return {.data = source(images.train) + std::string(model.takes_bytes ? "" : normalize) +
                  (images.eval ? ",\n    \"eval\": " + source(*images.eval) : holdout_line(images.images, setting)),
          .samples = images.images};
}

ExportedStarter fit_to(const ForwardSignature& model, const TextOutline& text, const Setting& setting) {
  const int64_t context = std::max<int64_t>(element_count(model.input), 1);
  return {.data = fmt::format(R"({{
      // Each byte is a token. For the model's own tokens, add "tokenizer": its Hugging Face folder.
      "format": "text", {}, {}"context": {}
    }}{})",
                              setting.text_file(),
                              text.field ? fmt::format("\"field\": {}, ", Json(*text.field).dump()) : "", context,
                              setting.holdout(text.bytes < 5'000'000 ? 0.1 : 0.01)),
          .samples = std::max<int64_t>(text.bytes / context, 1)};
}

ExportedStarter fit_to(const ForwardSignature& /*model*/, const EdgesOutline& /*graph*/, const Setting& setting) {
  refuse("{} is a list of edges, which only the model node_embedding learns from.\n  Leave out --from.",
         setting.data.path.string());
}

ExportedStarter fit_to(const ForwardSignature& /*model*/, const ChatOutline& /*chats*/, const Setting& setting) {
  ask_for_chat_model(setting);
}

std::string exported_config(const DataOutline& outline, const fs::path& path, const Setting& setting) {
  const pt2::Archive archive{FileContent(path)};
  const ForwardSignature model =
      signature_of(archive.program(), {.holds_tokens = std::holds_alternative<TextOutline>(outline)});
  const ExportedStarter parts = std::visit([&](const auto& found) { return fit_to(model, found, setting); }, outline);
  constexpr int64_t batch = 32;
  return fmt::format(R"({{
  "data": {{
    "train": {}
  }},
  "model": {{"type": "exported", "path": {}}},{}
  "optimizer": {{"type": "adamw", "lr": 0.001}},  // For a model that is trained already, take 0.0001 or less.
  "schedule": {{"type": "cosine", "warmup_steps": 20}},
  "train": {{"global_batch": {}, "epochs": {}}}
}}
)",
                     parts.data, setting.written(path), parts.loss, batch, epochs_for(500, parts.samples, batch));
}

/// For a Hugging Face model.
template <typename Outline>
Starter fine_tuning_starter(const Outline& /*outline*/, const Setting& setting) {
  refuse(
      "--from is {}, but for data like {} only a .pt2 file is supported, from lockstep.save_model or "
      "torch.export.save.\n  A Hugging Face model is fine-tuned on chats, on text, or on a table with a column of "
      "text.",
      quote(setting.from.string()), setting.data.path.string());
}

Starter fine_tuning_starter(const ChatOutline& chats, const Setting& setting) { return chat_starter(chats, setting); }

Starter fine_tuning_starter(const TextOutline& text, const Setting& setting) { return corpus_starter(text, setting); }

Starter fine_tuning_starter(const TableOutline& table, const Setting& setting) {
  if (table.text) return text_column_starter(table, setting);
  refuse(
      "--from is {}, which is taken for a Hugging Face encoder, but {} seems to have no column of text.\n  Name one "
      "with --text. A model of your own is a .pt2 file, from lockstep.save_model or torch.export.save.",
      quote(setting.from.string()), setting.data.path.string());
}

}  // namespace

Starter make_starter(const DataOutline& outline, const StarterRequest& request, const fs::path& folder,
                     bool holds_out) {
  const Setting setting{
      .data = request.data, .from = request.from.value_or(""), .folder = folder, .holds_out = holds_out};
  if (request.data.model_folder) {
    return std::visit([&](const auto& found) { return fine_tuning_starter(found, setting); }, outline);
  }
  Starter starter = std::visit([&](const auto& found) { return starter_for(found, setting); }, outline);
  if (request.from) starter.config = exported_config(outline, *request.from, setting);
  return starter;
}

}  // namespace lockstep
