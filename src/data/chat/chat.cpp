#include <algorithm>

#include "data/charset.hpp"
#include "data/chat/chat_file.hpp"
#include "data/chat/chat_outline.hpp"
#include "data/chat/template_option.hpp"
#include "data/formats.hpp"
#include "data/text/tokenizer_option.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace chat {
namespace {

struct ChatOptions {
  std::filesystem::path path;
  int64_t context = 0;
  bool packing = true;
  TokenizerOption tokenizer;
  TemplateOption chat_template;
  Charset charset;
};

class ChatSource : public SampleSource {
 public:
  ChatSource(ChatFile file, const ChatOptions& options, Encoding encoding, const TargetRequest& targets)
      : samples_(std::move(file.samples)),
        no_target_(static_cast<int32_t>(targets.ignore_index.value_or(TargetRequest::default_ignore_index))) {
    const TensorType tokens{.shape = {options.context}, .dtype = DType::i32};
    info_ = {.samples = std::ssize(samples_),
             .spec = input_and_target(tokens, tokens, encoding.id_count),
             .inputs_name = file.name,
             .targets_name = file.name,
             .representative_samples = count_representatives(),
             .encoding = std::move(encoding)};
    info_.spec.lengths = options.packing ? Lengths::packed : Lengths::padded;
    for (const ChatSample& sample : samples_) {
      info_.fingerprint = hash_bytes(std::as_bytes(std::span(sample.tokens)), info_.fingerprint);
      check_ignores_no_target(sample);
    }
  }

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    const std::vector<ChatToken>& tokens = samples_[id].tokens;
    const std::span<int32_t> input = elements_of<int32_t>(fields[0]);
    const std::span<int32_t> target = elements_of<int32_t>(fields[1]);
    std::ranges::fill(input, no_token);
    std::ranges::fill(target, no_target_);
    for (size_t at = 0; at < tokens.size(); ++at) {
      if (!input.empty()) input[at] = tokens[at].id;
      if (!target.empty() && tokens[at].is_target != 0) target[at - 1] = tokens[at].id;
    }
  }

  SampleLength length_of(int64_t id) const override {
    return {.tokens = std::max(samples_[id].last_target, 1), .targets = samples_[id].targets};
  }
  std::string place_of(int64_t id) const override { return samples_[id].place.text(); }

 private:
  /// Enough to know the targets' frequencies.
  int64_t count_representatives() const {
    constexpr int64_t enough_targets = int64_t{1} << 22;
    int64_t count = 0;
    for (int64_t targets = 0; count < std::ssize(samples_) && targets < enough_targets; ++count) {
      targets += samples_[count].targets;
    }
    return count;
  }

  // People set it to the padding token, which is often the one that ends a turn.
  void check_ignores_no_target(const ChatSample& sample) const {
    const auto is_ignored = [&](ChatToken token) { return token.is_target != 0 && token.id == no_target_; };
    if (no_target_ < 0 || std::ranges::none_of(sample.tokens, is_ignored)) return;
    refuse(
        "\"loss.ignore_index\" is {}, but the model must learn to write that token in {}, {}.\n  Remove the key: "
        "padding and prompts have no targets anyway.",
        no_target_, info_.inputs_name, sample.place.text());
  }

  std::vector<ChatSample> samples_;
  int32_t no_target_;
  SourceInfo info_;
};

Notice warn_of_new_stop(const ChatEncoder& encoder) {
  return {.text = fmt::format(
              "the chat template ends a turn with {}, at which this model does not stop yet. Its exports will.\n  A "
              "base model may never have seen that token, and LoRA trains no embeddings. If it does not learn to "
              "stop, end each answer with {{{{ eos_token }}}} in a \"chat_template\" of your own.",
              encoder.tokenizer().token(encoder.end_of_turn())),
          .warning = true};
}

OpenedSource open_chat(const ChatOptions& options, const SourceRequest& request) {
  const std::string name = options.path.string();
  if (!request.targets.wants_classes()) {
    refuse("a model of {} predicts the next token.\n  Set \"loss.type\" to \"cross_entropy\".", name);
  }
  Encoding encoding = options.tokenizer.encoding(request);
  if (encoding.files.empty()) {
    refuse(
        "{} holds conversations, which take a tokenizer with a chat template.\n  Set \"model.init_from\" to a chat "
        "model, or \"data.train.tokenizer\" to the folder of one.",
        name);
  }
  const bool is_new_run = request.encoding == nullptr && request.begun_with == nullptr;
  if (is_new_run) {
    options.chat_template.store_in(encoding.files, request.reading.today);
  } else {
    options.chat_template.check_agrees_with(encoding.files, request);
  }
  const ChatEncoder encoder(encoding.files, "the tokenizer", options.context);
  ChatFile file =
      read_chat_file({FileContent(options.path), charset_for(options.charset, request)}, encoder, request.reading);

  OpenedSource opened{.notices = file.notices};
  const bool stops_anew =
      is_new_run && ChatTemplate::add_stop_token(encoding.files, encoder.tokenizer(), encoder.end_of_turn());
  if (stops_anew && request.reading.model_folder) opened.notices.push_back(warn_of_new_stop(encoder));
  if (const auto date = encoder.chat_template().date(); date && request.use == SourceUse::train) {
    opened.notices.push_back({.text = fmt::format("the chat template's date stays {} for this run", *date)});
  }
  opened.source = std::make_shared<ChatSource>(std::move(file), options, std::move(encoding), request.targets);
  return opened;
}

SourceOptions read_chat_options(const Section& source) {
  const ChatOptions options{
      .path = source.file("path", "conversations, as JSON Lines or a JSON list"),
      .context = source.integer(
          "context",
          {.help = "the tokens at which a conversation is cut", .fallback = 1024, .min = 2, .max = largest_context}),
      .packing = source.flag("packing", true, "whether a pass takes conversations end to end, without padding"),
      .tokenizer = TokenizerOption(source),
      .chat_template = TemplateOption::read(source),
      .charset = read_charset(source)};
  return {.open = [options](const SourceRequest& request) { return open_chat(options, request); }};
}

}  // namespace
}  // namespace chat

Format chat_format() {
  return {.name = "chat",
          .read_options = chat::read_chat_options,
          .keys_for = keys_with_path,
          .takes_arrays = false,
          .holds_tokens = true,
          .model_use = ModelUse::chat,
          .recognises = chat::recognises_chat,
          .outline = chat::outline_chat,
          .init_flags = {"--encoding", "--chat-template"}};
}

}  // namespace lockstep
