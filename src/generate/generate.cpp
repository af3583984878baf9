#include "lockstep/generate/generate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "generate/characters.hpp"
#include "generate/sampling.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/runtime/decoder.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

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

void check(const GenerateRequest& request) {
  const auto& [temperature, top_k] = request.sampling;
  if (request.max_tokens < 0) refuse("--max-tokens is {}, but must be 0 or more", request.max_tokens);
  if (!std::isfinite(temperature) || temperature < 0) {
    refuse("--temperature is {}, but must be 0 or more\n  0 always takes the likeliest token.", temperature);
  }
  if (top_k && *top_k < 1)
    refuse("--top-k is {}, but must be 1 or more\n  Leave it out to draw from all tokens.", *top_k);
  if (WholeCharacters().add(request.prompt) != request.prompt) refuse("--prompt is not valid UTF-8");
}

int64_t id_limit(const Model& model) { return model.id_limits().begin()->second; }

Tokenizer tokenizer_of(const SavedRun& saved, const GenerateRequest& request) {
  const Model& model = saved.model;
  check_can_predict(model);
  if (model.sample().inputs().size() > 1 || model.id_limits().empty() || model.output_shape().size() != 2) {
    refuse("{} is no language model: it does not score each token's successor\n  Use lockstep predict for it.",
           quote(request.run.run));
  }
  Tokenizer tokenizer(saved.encoding.files, "the run");
  if (request.tokenizer) {
    Tokenizer given(Tokenizer::read_files(*request.tokenizer), *request.tokenizer);
    if (saved.encoding.id_count != tokenizer.size()) return given;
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

std::vector<int32_t> encode_prompt(const Tokenizer& tokenizer, const std::string& prompt, int64_t known_ids) {
  // The post-processor's suffix would end the text that the model is to go on with.
  std::vector<int32_t> ids = tokenizer.encode(prompt);
  ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
  // A model of bytes has never seen the end of a text if it was trained on one file.
  const bool ends_texts = !tokenizer.is_bytes() && tokenizer.end_of_text();
  if (ids.empty()) ids = ends_texts ? std::vector{*tokenizer.end_of_text()} : tokenizer.encode("\n");
  if (ids.empty()) refuse("--prompt gives no token, and the tokenizer has none to start a text with");
  if (const int32_t largest = std::ranges::max(ids); largest >= known_ids) {
    refuse("--prompt needs the token {} (id {}), but the model knows only {}",
           quote(WholeCharacters().add(tokenizer.decode({&largest, 1}))), largest, count_of(known_ids, "id"));
  }
  return ids;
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
  SavedRun saved = open_run(environment, request.run);
  Tokenizer tokenizer;
  std::vector<int32_t> unread;
  on_leader(world, "reading the prompt", [&] {
    tokenizer = tokenizer_of(saved, request);
    unread = encode_prompt(tokenizer, request.prompt, id_limit(saved.model));
    if (const auto loss = tokenizer.describe_loss())
      environment.terminal.publish(Notice{.text = *loss, .warning = true});
  });
  // Converting the weights for each token would cost more than a lower precision saves.
  saved.options.precision = PrecisionChoice::fp32;
  Device device = environment.open_device(saved.options);

  on_leader(world, "generating", [&] {
    Decoder decoder(world, device, saved.model, std::exchange(saved.weights, {}),
                    saved.options.model.exported ? Decoder::Method::reread : Decoder::Method::cache);
    const int64_t context = usable_context(saved);
    if (std::ssize(unread) > context) {
      environment.terminal.publish(Notice{.text = fmt::format("the prompt has {}, of which the model sees the last {}",
                                                              count_of(std::ssize(unread), "token"), context),
                                          .warning = true});
    }
    // A vocabulary that was padded to a round size has ids that stand for nothing.
    const int64_t ids = std::min({saved.model.output_shape().back(), id_limit(saved.model), tokenizer.size()});
    const uint64_t key = random_key(request.seed.value_or(saved.options.seed), RandomPurpose::sample);
    Window window(decoder, context);
    WholeCharacters characters;
    write(request.prompt);
    for (int64_t count = 0; count < request.max_tokens; ++count) {
      unread = {draw_token(window.add(unread).first(ids), request.sampling, random_uniform(key, count))};
      if (unread.front() == tokenizer.end_of_text()) break;
      write(characters.add(tokenizer.decode(unread)));
    }
    write(characters.finish() + "\n");
  });
}

}  // namespace lockstep
