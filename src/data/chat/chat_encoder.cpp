#include "data/chat/chat_encoder.hpp"

#include <algorithm>
#include <set>

#include "lockstep/core/text.hpp"

namespace lockstep::chat {
namespace {

int32_t find_end_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  if (const std::optional<int32_t> id = chat_template.end_of_turn(tokenizer)) return *id;
  refuse(
      "the chat template ends the assistant's turn with none of the tokenizer's special tokens, so the model could not "
      "learn to stop.\n  Set \"data.train.chat_template\" to one that puts {{{{ eos_token }}}} after each answer.");
}

std::optional<std::string_view> text_in(const Json& message, const char* key) {
  const auto found = message.find(key);
  if (found == message.end() || !found->is_string()) return std::nullopt;
  return found->get_ref<const std::string&>();
}

/// As OpenAI's files have them. A template that expects an object prints such a text in quotes.
bool prints_quoted_arguments(const Json& message, const AnswerFinder& finder) {
  return std::ranges::any_of(message.value("tool_calls", Json::array()), [&](const Json& call) {
    const Json arguments = call.value("function", call).value("arguments", Json());
    return arguments.is_string() && finder.prints(arguments.dump());
  });
}

}  // namespace

ChatEncoder::ChatEncoder(const Tokenizer::Files& files, std::string_view origin, int64_t context)
    : tokenizer_(files, origin),
      template_(files, origin),
      context_(context),
      end_of_turn_(find_end_of_turn(template_, tokenizer_)),
      ends_{.usual = std::string(tokenizer_.token(end_of_turn_))} {
  for (const auto& entry : template_.arguments().items()) {
    if (template_.mentions(entry.key())) continue;
    refuse("\"chat_template_kwargs\" has {}, which the chat template does not use. Remove it.", quote(entry.key()));
  }
  for (const int32_t id : template_.ids_that_end_a_turn(tokenizer_)) {
    if (id >= 0 && id < tokenizer_.size() && tokenizer_.is_added(id)) ends_.all.emplace_back(tokenizer_.token(id));
  }
}

void ChatEncoder::check_is_followed(const Conversation& conversation, const AnswerFinder& finder,
                                    EncodedChat& encoded) const {
  const auto doubt = [&](Doubt which) { encoded.doubts.set(static_cast<size_t>(which)); };
  for (const auto& [name, value] : conversation.arguments.items()) {
    if (value.empty() || template_.mentions(name)) continue;
    refuse("it has {}, which the chat template leaves out.\n  Remove the key, or use a template that prints it.",
           quote(name));
  }
  std::set<std::string> shown_roles{"user", "assistant"};
  for (size_t index = 0; index < conversation.messages.size(); ++index) {
    const Json& message = conversation.messages[index];
    const std::string role = message.at("role");
    const std::optional<std::string_view> content = text_in(message, "content");
    const bool has_words = content && !content->empty();
    const auto holds = [&](std::string_view part) { return content && content->find(part) != std::string_view::npos; };
    if (role == "system") {
      if (has_words && finder.shows(index)) {
        encoded.has_system_message = true;
      } else if (has_words) {
        doubt(Doubt::system_left_out);
      }
    } else if (message.contains("tool_calls")) {
      if (has_words && !finder.shows(index)) doubt(Doubt::words_beside_call_left_out);
    } else if ((shown_roles.insert(role).second || !content) && !finder.shows(index)) {
      refuse("message {}: the chat template leaves out the role {}{}", index + 1, quote(role),
             content ? "." : ", or a content that is not a text.\n  Give a tool's result as a JSON string.");
    }
    for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
      if (!text_in(message, key).value_or("").empty() && !template_.mentions(key)) doubt(Doubt::thoughts_left_out);
    }
    // Templates drop the thoughts of earlier turns on purpose.
    if (index + 1 == conversation.messages.size() && holds("</think>") && !finder.prints("</think>")) {
      doubt(Doubt::thoughts_left_out);
    }
    if (prints_quoted_arguments(message, finder)) doubt(Doubt::quoted_arguments);
    if (holds(ends_.usual)) doubt(Doubt::end_of_turn_in_content);
  }
}

EncodedChat ChatEncoder::encode(const Conversation& conversation) const {
  const AnswerFinder finder(template_, ends_, conversation);
  const auto [ids, offsets] = tokenizer_.encode_with_offsets(finder.text());
  if (ids.empty()) refuse("the chat template makes no text of it.");
  const size_t kept = std::min(ids.size(), context_);
  EncodedChat encoded{.uncut_tokens = static_cast<int32_t>(ids.size()),
                      .has_trained_turn = !conversation.trained.empty()};
  check_is_followed(conversation, finder, encoded);
  encoded.tokens.reserve(kept);
  for (size_t at = 0; at < kept; ++at) encoded.tokens.push_back({.id = static_cast<uint32_t>(ids[at]), .is_target = 0});

  size_t at = 1;  // Nothing predicts the first token.
  for (const size_t message : conversation.trained) {
    if (at >= kept) break;
    const TextSpan span = finder.find(message);
    // A token that starts in the prompt and ends in the answer is the model's to write, unless it is a special token
    // that only swallows the answer's first spaces.
    const auto is_prompt = [&](size_t token) {
      const auto [start, end] = offsets[token];
      return end <= span.start || (start < span.start && end < span.end && tokenizer_.is_special(ids[token]));
    };
    while (at < ids.size() && is_prompt(at)) ++at;
    const size_t first = at;
    while (at < ids.size() && offsets[at].start < span.end) ++at;
    if (at == first || !tokenizer_.is_added(ids[at - 1])) {
      refuse("message {}: the tokenizer does not find {} after it, so the model could not learn to stop.", message + 1,
             ends_.usual);
    }
    for (size_t token = first; token < std::min(at, kept); ++token) {
      encoded.tokens[token].is_target = 1;
      ++encoded.targets;
      encoded.last_target = static_cast<int32_t>(token);
    }
  }
  return encoded;
}

}  // namespace lockstep::chat
