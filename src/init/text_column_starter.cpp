#include "init/text_column_starter.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

struct EncoderRecipe {
  std::string model;  ///< The section, with a comment above it.
  std::string tokenizer_comment;
  int64_t most_tokens = 0;
  double lr = 0;
  int64_t batch = 0;
  int64_t epochs = 0;
};

/// The settings of BERT's paper, and of transformers' examples.
EncoderRecipe fine_tuning_recipe(const TableOutline& table, const Setting& setting) {
  const Json config = Json::parse(read_model_files(setting.data.model_folder.value_or("")).config);
  const Json type = config.value("model_type", Json());
  if (!type.is_null() && type != "bert" && type != "distilbert" && type != "roberta") {
    refuse(
        "--from is a model of the type {}, but labelled texts need a bert, a distilbert or a roberta.\n  Try "
        "distilbert/distilbert-base-uncased. To teach this model to answer, save the rows as JSON Lines with "
        "\"prompt\" and \"completion\".",
        type.dump());
  }
  const Json positions = config.value("max_position_embeddings", Json());
  const Json padding = config.value("pad_token_id", Json());
  const int64_t unused = type == "roberta" ? (padding.is_number_integer() ? padding.get<int64_t>() : 1) + 1 : 0;
  const int64_t batch = table.rows < 5000 ? 16 : 32;
  // Three epochs of a few hundred rows are too few steps for a new head.
  const int64_t epochs = std::clamp<int64_t>(divide_up<int64_t>(100, divide_up(table.rows, batch)), 3, 20);
  return {
      .model = fmt::format("\"model\": {{\"init_from\": {}}}", setting.init_from()),
      .most_tokens = std::min<int64_t>(positions.is_number_integer() ? positions.get<int64_t>() - unused : 512, 512),
      .lr = type == "roberta" ? 3e-5 : 5e-5,
      .batch = batch,
      .epochs = epochs};
}

EncoderRecipe from_scratch_recipe(const TableOutline& table) {
  constexpr int64_t batch = 32;
  return {
      .model =
          R"(// A small BERT, from scratch. A pretrained one does better: run init with --from distilbert/distilbert-base-uncased.
  "model": {"type": "bert", "num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 256})",
      .tokenizer_comment =
          "\n      // Without a \"tokenizer\", a WordPiece vocabulary is built from the training texts.",
      .most_tokens = 256,
      .lr = 1e-3,
      .batch = batch,
      .epochs = std::min<int64_t>(epochs_for(500, table.rows, batch), 30)};
}

}  // namespace

Starter text_column_starter(const TableOutline& table, const Setting& setting) {
  const TextColumnOutline text = table.text.value_or(TextColumnOutline());
  const EncoderRecipe recipe =
      setting.data.model_folder ? fine_tuning_recipe(table, setting) : from_scratch_recipe(table);
  const auto needed = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(text.long_text_tokens) + 2));
  const int64_t steps = recipe.epochs * divide_up(table.rows, recipe.batch);
  return {.finding = fmt::format("a table of {}, with texts in the column {}. {}", count_of(table.rows, "row"),
                                 quote(text.name), describe_task(table)),
          .config = fmt::format(
              R"({{
  "data": {{
    "train": {{
      "format": "csv",
      {path}{keys},
      // The model reads this column alone.{tokenizer}
      "text": {text},
      // A text of more tokens is cut. A shorter one is not padded.
      "context": {context}
    }}{holdout}
  }},
  {model},
  {loss}
  "optimizer": {{"type": "adamw", "lr": {lr}, "weight_decay": 0.01, "decay_vectors": false}},
  "schedule": {{"type": "linear", "warmup_steps": {warmup}}},
  "train": {{"global_batch": {batch}, "epochs": {epochs}, "clip_grad_norm": 1.0}}
}}
)",
              fmt::arg("path", setting.text_file("\n      ")), fmt::arg("keys", table_keys(table, setting.data)),
              fmt::arg("tokenizer", recipe.tokenizer_comment), fmt::arg("text", Json(text.name).dump()),
              fmt::arg("context", std::min(std::max<int64_t>(needed, 128), recipe.most_tokens)),
              fmt::arg("holdout", holdout_line(table.rows, setting)), fmt::arg("model", recipe.model),
              fmt::arg("loss", loss_line(table.class_counts)), fmt::arg("lr", recipe.lr),
              fmt::arg("warmup", std::min<int64_t>(steps / 12, 1000)), fmt::arg("batch", recipe.batch),
              fmt::arg("epochs", recipe.epochs)),
          .use = "predict RUN NEW.csv --out predictions.csv",
          .remarks = table.remarks};
}

}  // namespace lockstep
