#include "init/lora_starters.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "init/text_field.hpp"
#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/lora.hpp"
#include "lockstep/system/host_memory.hpp"

namespace lockstep {
namespace {

struct DecoderSize {
  int64_t width = 0;
  int64_t layers = 0;
  int64_t mlp_width = 0;
  int64_t positions = 0;
};

// Opening the model refuses a config that lacks these, and says more.
DecoderSize decoder_size(const std::filesystem::path& folder) {
  const Json config = Json::parse(read_model_files(folder).config);
  const auto size = [&](const char* key, const char* gpt2_key, int64_t fallback) {
    const Json value = config.value(key, config.value(gpt2_key, Json()));
    return value.is_number_unsigned() ? std::clamp<int64_t>(value.get<int64_t>(), 2, 1 << 24) : fallback;
  };
  const int64_t width = size("hidden_size", "n_embd", 4096);
  return {.width = width,
          .layers = size("num_hidden_layers", "n_layer", 32),
          .mlp_width = size("intermediate_size", "n_inner", 4 * width),
          .positions = size("max_position_embeddings", "n_positions", 2048)};
}

/// Room for the longest conversation, unless that is one of a few very long ones, which would set a pass's memory.
int64_t context_for(const std::vector<int64_t>& lengths, const DecoderSize& model) {
  constexpr int64_t always_kept = 2048;
  constexpr int64_t longest = 8192;
  const int64_t nearly_all = lengths[(lengths.size() - 1) * 99 / 100];
  const int64_t wanted = std::min(lengths.back(), std::max(2 * nearly_all, always_kept));
  return std::min({round_up<int64_t>(wanted, 128), longest, model.positions});
}

/// The most samples whose activations fit, even if they are the longest.
int64_t micro_batch_for(const std::vector<int64_t>& lengths, int64_t context, int64_t batch, const DecoderSize& model) {
  const auto bytes_of_token = static_cast<double>(sizeof(float)) *
                              static_cast<double>(model.layers * ((10 * model.width) + (3 * model.mlp_width)));
  // The weights and other ranks need memory too, and a GPU may have less than its host.
  const double budget = std::min(static_cast<double>(host_memory()) / 8, 0x1p31);
  const auto tokens_in = [&](int64_t samples) {
    return std::accumulate(
        lengths.end() - std::min(samples, std::ssize(lengths)), lengths.end(), 0.0,
        [&](double sum, int64_t length) { return sum + static_cast<double>(std::min(length, context)); });
  };
  int64_t samples = batch;
  while (samples > 1 && tokens_in(samples) * bytes_of_token > budget) samples /= 2;
  return samples;
}

std::string template_key(const Setting& setting) {
  const auto& given = setting.data.chat_template;
  if (!given) return "";
  // The outline has read it, so what is not there is a hub name.
  std::error_code absent;
  const bool is_path = std::filesystem::exists(*given, absent);
  return fmt::format("\"chat_template\": {}, ", is_path ? setting.written(*given) : quote(given->string()));
}

std::string lora_section(const Setting& setting) {
  if (lora_of(setting.data.model_folder.value()).is_object())
    return "{}  // Its adapter trains on, with the rank that it has.";
  return R"({"r": 16, "alpha": 32}  // Without this, every weight is trained. Take a tenth of the rate then.)";
}

/// The usual 0.0002 is for models of 7B. A narrower one takes a higher rate, and a long run a lower one.
double lora_rate(const DecoderSize& model, int64_t steps) {
  const double rate = model.width <= 1024 ? 1e-3 : (model.width <= 2560 ? 4e-4 : 2e-4);
  return steps > 1000 ? rate / 2 : rate;
}

int64_t chat_epochs(int64_t conversations, int64_t steps_per_epoch) {
  // A new fact takes some dozens of updates, however few conversations tell it.
  constexpr int64_t enough_steps = 80;
  const int64_t usual = conversations < 2000 ? 3 : (conversations < 20'000 ? 2 : 1);
  return std::max(usual, std::min<int64_t>(divide_up(enough_steps, steps_per_epoch), 40));
}

struct LoraRecipe {
  std::string data;  ///< The content of that section.
  double lr = 0;
  int64_t warmup = 0;
  int64_t batch = 0;
  int64_t micro_batch = 0;
  int64_t epochs = 0;
  const char* batches_comment = "";
};

std::string lora_config(const LoraRecipe& recipe, const Setting& setting) {
  return fmt::format(
      R"({{
  "data": {{
    {data}
  }},
  "model": {{
    "init_from": {model},
    "lora": {lora}
  }},
  "optimizer": {{"type": "adamw", "lr": {lr}, "weight_decay": 0}},
  "schedule": {{"type": "cosine", "warmup_steps": {warmup}}},
  // {comment}A smaller micro_batch takes less memory, and changes nothing else.
  "train": {{"global_batch": {batch}, "micro_batch": {micro_batch}, "epochs": {epochs}, "clip_grad_norm": 1.0}}
}}
)",
      fmt::arg("data", recipe.data), fmt::arg("model", setting.init_from()), fmt::arg("lora", lora_section(setting)),
      fmt::arg("lr", recipe.lr), fmt::arg("warmup", recipe.warmup), fmt::arg("comment", recipe.batches_comment),
      fmt::arg("batch", recipe.batch), fmt::arg("micro_batch", recipe.micro_batch), fmt::arg("epochs", recipe.epochs));
}

}  // namespace

Starter chat_starter(const ChatOutline& chats, const Setting& setting) {
  const DecoderSize model = decoder_size(setting.data.model_folder.value());
  const std::vector<int64_t>& lengths = chats.lengths;
  const int64_t count = std::ssize(lengths);
  const int64_t context = context_for(lengths, model);
  // Among fewer, each conversation may be the only one to tell its fact, and its copies are held out with it.
  const double holdout = chats.distinct < 100 || !setting.holds_out ? 0 : (count < 10'000 ? 0.05 : 0.01);
  const int64_t batch = count < 64 ? 4 : (count < 2000 ? 8 : (count < 20'000 ? 16 : 32));
  const auto trained = static_cast<int64_t>(static_cast<double>(count) * (1 - holdout));
  const int64_t epochs = chat_epochs(count, divide_up(trained, batch));
  const int64_t steps = epochs * divide_up(trained, batch);

  std::vector<std::string> remarks = chats.remarks;
  if (const auto cut = lengths.end() - std::ranges::upper_bound(lengths, context); cut > 0) {
    remarks.push_back(fmt::format("The context of {} cuts {}.{}", context, count_of(cut, "conversation"),
                                  context < model.positions ? " Raise it to train on all their tokens." : ""));
  }
  const LoraRecipe recipe{.data = fmt::format(R"(// To see what is trained on: lockstep plan CONFIG --show-sample 0
    "train": {{"format": "chat", {}, {}"context": {}}}{})",
                                              setting.text_file(), template_key(setting), context,
                                              holdout > 0 ? setting.holdout(holdout) : ""),
                          .lr = lora_rate(model, steps),
                          .warmup = std::clamp<int64_t>(steps / 20, 5, 100),
                          .batch = batch,
                          .micro_batch = micro_batch_for(lengths, context, batch, model),
                          .epochs = epochs,
                          .batches_comment = "Both batches count conversations. "};
  return {.finding = fmt::format("{} of {} to {}", count_of(count, "conversation"), lengths.front(),
                                 count_of(lengths.back(), "token")),
          .config = lora_config(recipe, setting),
          .use = "generate RUN --chat \"Hello!\"",
          .remarks = remarks};
}

Starter corpus_starter(const TextOutline& text, const Setting& setting) {
  constexpr int64_t usual_token_bytes = 4;
  constexpr int64_t batch = 8;
  const DecoderSize model = decoder_size(setting.data.model_folder.value());
  const int64_t tokens = text.bytes / usual_token_bytes;
  const int64_t context = std::min(std::clamp<int64_t>(tokens / 40 / 16 * 16, 16, 512), model.positions);
  const int64_t samples = std::max<int64_t>(tokens / context, 1);
  // More passes would teach it the text by heart.
  const int64_t epochs = samples < 2000 ? 2 : 1;
  const int64_t steps = epochs * divide_up(samples, batch);
  const LoraRecipe recipe{
      .data = fmt::format(R"("train": {{"format": "text", {}, {}"context": {}}}{})", setting.text_file(),
                          field_key(text), context, setting.holdout(text.bytes < 5'000'000 ? 0.1 : 0.01)),
      .lr = lora_rate(model, steps) / 2,
      .warmup = std::clamp<int64_t>(steps / 20, 1, 100),
      .batch = batch,
      .micro_batch = micro_batch_for(std::vector(batch, context), context, batch, model),
      .epochs = epochs};
  return {.finding = fmt::format("{} of text", format_bytes(text.bytes)),
          .config = lora_config(recipe, setting),
          .use = "generate RUN --prompt \"The \"",
          .remarks = remarks_on_field(text, setting)};
}

}  // namespace lockstep
