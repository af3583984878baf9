#include "lockstep/generate/generate.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include "generate/characters.hpp"
#include "generate/pretrained.hpp"
#include "generate/sampling.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/runtime/decoder.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/tokenizer/chat_template.hpp"

namespace lockstep {
namespace {

// The last tokens of a text, as many as the model can see.
class Window {
 public:
  Window(Decoder& decoder, int64_t context) : decoder_(decoder), context_(context) {}

  /// Returns the scores for the token after `added`.
  std::span<const float> add(std::span<const int32_t> added) {
    const int64_t known = std::ssize(tokens_);
    tokens_.insert(tokens_.end(), added.begin(), added.end());
    if (std::ssize(tokens_) <= context_) return decoder_.read(added, known);
    // Tokens that move to other positions must be read again. A long context makes room for many, so that this is rare.
    const int64_t room = known > 0 && context_ > short_context ? context_ / 4 : 0;
    tokens_.erase(tokens_.begin(), tokens_.end() - (context_ - room));
    return decoder_.read(tokens_, 0);
  }

 private:
  static constexpr int64_t short_context = 256;

  Decoder& decoder_;
  int64_t context_;
  std::vector<int32_t> tokens_;
};

Sampling sampling_of(const GenerateRequest& request) {
  // Whoever checks a fine-tune wants its likeliest answer.
  const bool is_greedy = request.chat && !request.top_k && !request.seed;
  return {.temperature = request.temperature.value_or(is_greedy ? 0 : 1), .top_k = request.top_k};
}

int64_t max_tokens_of(const GenerateRequest& request) {
  return request.max_tokens.value_or(request.chat ? GenerateRequest::default_answer_tokens
                                                  : GenerateRequest::default_text_tokens);
}

void check(const GenerateRequest& request) {
  if (request.prompt.has_value() == request.chat.has_value()) {
    refuse(
        "generate takes either --prompt or --chat\n  --prompt goes on from a text, and --chat answers a user's turn.");
  }
  if (request.system && !request.chat) refuse("--system is for --chat\n  Leave it out, or put it into the --prompt.");
  if (std::ranges::any_of(request.run.overrides,
                          [](auto& one) { return one.starts_with("data.train.chat_template"); })) {
    refuse("--set cannot change the chat template or its arguments\n  A model is prompted as it was trained.");
  }
  const auto [temperature, top_k] = sampling_of(request);
  if (max_tokens_of(request) < 0) refuse("--max-tokens is {}, but must be 0 or more", max_tokens_of(request));
  if (!std::isfinite(temperature) || temperature < 0) {
    refuse("--temperature is {}, but must be 0 or more\n  0 always takes the likeliest token.", temperature);
  }
  if (top_k && *top_k < 1)
    refuse("--top-k is {}, but must be 1 or more\n  Leave it out to draw from all tokens.", *top_k);
  for (const auto& [flag, text] : {std::pair("--prompt", request.prompt), std::pair("--chat", request.chat),
                                   std::pair("--system", request.system)}) {
    if (text && WholeCharacters().add(*text) != *text) refuse("{} is not valid UTF-8", flag);
  }
}

int64_t id_limit(const Model& model) { return model.id_limits().begin()->second; }

void check_is_language_model(const SavedRun& saved, const GenerateRequest& request) {
  const Model& model = saved.model;
  check_can_predict(model);
  if (model.sample().inputs().size() > 1 || model.id_limits().empty() || model.output_shape().size() != 2) {
    refuse("{} is no language model: it does not score each token's successor\n  Use lockstep predict for it.",
           quote(request.run.run));
  }
}

/// Also leaves its files in `saved`.
Tokenizer tokenizer_of(SavedRun& saved, const GenerateRequest& request) {
  const Model& model = saved.model;
  Tokenizer tokenizer(saved.encoding.files, request.run.run);
  if (request.tokenizer) {
    Tokenizer::Files files =
        Tokenizer::read_files(hub::resolve({.name = *request.tokenizer, .use = hub::Use::tokenizer}, "--tokenizer"));
    Tokenizer given(files, *request.tokenizer);
    if (tokenizer.is_bytes() && saved.encoding.id_count != tokenizer.size()) {
      saved.encoding.files = std::move(files);
      return given;
    }
    if (const auto part = given.difference_from(tokenizer)) {
      refuse("--tokenizer is not the one that {} was trained with: it differs in {}\n  Leave it out.",
             quote(request.run.run), *part);
    }
  }
  const int64_t ids = saved.encoding.id_count > 0 ? saved.encoding.id_count : model.output_shape().back();
  if (saved.encoding.files.empty() && ids > tokenizer.size()) {
    refuse(
        "{} was trained on {} whose tokenizer it does not know\n"
        "  Add --tokenizer DIR, the folder of the tokenizer that wrote them.",
        quote(request.run.run), count_of(ids, "token id"));
  }
  return tokenizer;
}

struct Prompt {
  std::vector<int32_t> ids;
  std::optional<std::string> loss;  ///< What the tokenizer has left out of it.
  std::vector<int32_t> ends;        ///< What follows it stops at one of these.
};

Prompt text_prompt(const Tokenizer& tokenizer, const std::string& text) {
  // The post-processor's suffix would end the text that the model is to go on with.
  Prompt prompt{.ids = tokenizer.encode(text), .loss = tokenizer.describe_loss()};
  prompt.ids.insert(prompt.ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  if (const std::optional<int32_t> end = tokenizer.end_of_text()) prompt.ends = {*end};
  // A model of bytes has never seen the end of a text if it was trained on one file.
  const bool ends_texts = !tokenizer.is_bytes() && !prompt.ends.empty();
  if (prompt.ids.empty()) prompt.ids = ends_texts ? prompt.ends : tokenizer.encode("\n");
  return prompt;
}

// The template writes the special tokens, so the post-processor adds none.
Prompt chat_prompt(const Tokenizer& tokenizer, const Tokenizer::Files& files, const GenerateRequest& request) {
  if (!ChatTemplate::is_in(files)) {
    refuse("{} has no chat template\n  Use --prompt, or train it on data of the format \"chat\".",
           quote(request.run.run));
  }
  const ChatTemplate chat(files, request.run.run);
  Json messages = Json::array();
  if (request.system) messages.push_back({{"role", "system"}, {"content", *request.system}});
  messages.push_back({{"role", "user"}, {"content", request.chat.value_or("")}});
  return {.ids = tokenizer.encode(chat.render(messages, /*add_generation_prompt=*/true)),
          .loss = tokenizer.describe_loss(),
          .ends = chat.ids_that_end_a_turn(tokenizer)};
}

void check_can_read(const Model& model, const Tokenizer& tokenizer, const Prompt& prompt, std::string_view flag) {
  if (prompt.ids.empty()) refuse("{} gives no token, and the tokenizer has none to start a text with", flag);
  if (const int32_t largest = std::ranges::max(prompt.ids); largest >= id_limit(model)) {
    refuse("{} needs the token {} (id {}), but the model knows only {}", flag,
           quote(WholeCharacters().add(tokenizer.decode({&largest, 1}))), largest, count_of(id_limit(model), "id"));
  }
}

// Positions past the training data's context are untrained, unless the weights came from elsewhere.
int64_t usable_context(const SavedRun& saved) {
  const int64_t positions = saved.model.max_context();
  return saved.options.model.init_from ? positions : std::min(positions, saved.model.input().shape.front());
}

}  // namespace

void generate(const Environment& environment, const GenerateRequest& request,
              const std::function<void(std::string_view)>& write) {
  World& world = environment.world;
  world.together("reading the options", [&] { check(request); });
  SavedRun saved = open_run_or_model(environment, request.run);
  const auto warn = [&](std::string text) {
    environment.terminal.publish(Notice{.text = std::move(text), .warning = true});
  };
  Tokenizer tokenizer;
  Prompt prompt;
  on_leader(world, "reading the prompt", [&] {
    check_is_language_model(saved, request);
    tokenizer = tokenizer_of(saved, request);
    prompt = request.prompt ? text_prompt(tokenizer, *request.prompt)
                            : chat_prompt(tokenizer, saved.encoding.files, request);
    check_can_read(saved.model, tokenizer, prompt, request.prompt ? "--prompt" : "--chat");
    if (prompt.loss) warn(*prompt.loss);
  });
  // Converting the weights for each token would cost more than a lower precision saves.
  saved.options.precision = PrecisionChoice::fp32;
  Device device = environment.open_device(saved.options);

  on_leader(world, "generating", [&] {
    const int64_t max_tokens = max_tokens_of(request);
    const int64_t context = usable_context(saved);
    if (std::ssize(prompt.ids) > context) {
      warn(fmt::format("the prompt has {}, of which the model sees the last {}",
                       count_of(std::ssize(prompt.ids), "token"), context));
    }
    const bool is_exported = saved.options.model.exported.has_value();
    if (!is_exported)
      saved.model.shorten_context(std::min(context, std::ssize(prompt.ids) + std::min(max_tokens, context)));
    Decoder decoder(world, device, saved.model, std::exchange(saved.weights, {}),
                    is_exported ? Decoder::Method::reread : Decoder::Method::cache);
    // A vocabulary that was padded to a round size has ids that stand for nothing.
    const int64_t ids = std::min({saved.model.output_shape().back(), id_limit(saved.model), tokenizer.size()});
    const uint64_t key = random_key(request.seed.value_or(saved.options.seed), RandomPurpose::sample);
    Window window(decoder, context);
    WholeCharacters characters;
    const std::string shown = request.prompt.value_or("");
    write(shown);
    std::vector<int32_t> unread = prompt.ids;
    int64_t count = 0;
    for (; count < max_tokens; ++count) {
      const int32_t id = draw_token(window.add(unread).first(ids), sampling_of(request), random_uniform(key, count));
      if (std::ranges::count(prompt.ends, id) > 0) break;
      unread = {id};
      write(characters.add(count == 0 && shown.empty() ? tokenizer.decode_first(id) : tokenizer.decode(unread)));
    }
    write(characters.finish() + "\n");
    if (request.chat && count == max_tokens) {
      warn(fmt::format("the answer was cut at {}, before the model ended its turn. --max-tokens allows more.",
                       count_of(count, "token")));
    }
  });
}

}  // namespace lockstep
