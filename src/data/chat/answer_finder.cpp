#include "data/chat/answer_finder.hpp"

#include <algorithm>

#include "lockstep/core/text.hpp"

namespace lockstep::chat {
namespace {

constexpr size_t nowhere = std::string::npos;

[[noreturn]] void refuse_turn(size_t message, std::string_view reason) {
  refuse("message {}: the tokens to train on cannot be told exactly, since {}", message + 1, reason);
}

/// Empty if there is no `marker`.
std::string text_after(const std::string& text, const std::string& marker) {
  const size_t at = text.rfind(marker);
  return at == nowhere ? "" : text.substr(at + marker.size());
}

/// Templates check that a tool's result follows a call, so a call stays one, with the marker as the tool's name.
Json marked_message(const Json& message, const std::string& marker) {
  if (!message.contains("tool_calls")) return message_of("assistant", marker);
  Json marked = message_of("assistant", "");
  if (!message.value("content", Json()).is_string()) marked["content"] = nullptr;
  for (Json call : message.at("tool_calls")) {
    Json& function = call.contains("function") ? call.at("function") : call;
    function["name"] = marker;
    function["arguments"] = function.value("arguments", Json()).is_string() ? Json("{}") : Json::object();
    marked["tool_calls"].push_back(std::move(call));
  }
  return marked;
}

}  // namespace

AnswerFinder::AnswerFinder(const ChatTemplate& chat_template, const TurnEnds& ends, const Conversation& conversation)
    : template_(chat_template), ends_(ends), conversation_(conversation), text_(render(conversation.messages)) {
  for (int number = 0; prints(marker_); ++number) marker_ = fmt::format("Lockstep{}Marker", number);
}

std::string AnswerFinder::render(const Json& messages, bool add_generation_prompt) const {
  return template_.render(messages, add_generation_prompt, conversation_.arguments);
}

Json AnswerFinder::messages_before(size_t message) const {
  const auto first = conversation_.messages.begin();
  return Json::array_t(first, first + static_cast<std::ptrdiff_t>(message));
}

bool AnswerFinder::shows(size_t message) const {
  Json messages = conversation_.messages;
  // Some templates print only what is a text.
  Json& content = messages[message]["content"];
  content = content.is_string() ? Json(marker_) : Json{{"result", marker_}};
  return render(messages).find(marker_) != nowhere;
}

AnswerFinder::Marked AnswerFinder::mark(size_t message) const {
  Json messages = conversation_.messages;
  messages[message] = marked_message(messages[message], marker_);
  Marked marked{.message = messages[message], .text = render(messages)};
  marked.marker = marked.text.find(marker_);
  if (marked.marker != nowhere) return marked;
  refuse("message {}: the chat template leaves out its {}.\n  Use a model or a \"chat_template\" that prints it.",
         message + 1, marked.message.contains("tool_calls") ? "\"tool_calls\"" : "content");
}

AnswerFinder::Header AnswerFinder::header_of(size_t message) const {
  const std::string question = "Before" + marker_;
  const std::string answer = "Within" + marker_;
  Json messages = message > 0 ? messages_before(message) : Json::array({message_of("user", "")});
  messages.back()["content"] = question;
  std::string prompt = text_after(render(messages, /*add_generation_prompt=*/true), question);
  // Nothing closes the message before the first.
  const std::string closing = message > 0 ? "" : text_after(render(messages), question);
  const auto skipped = static_cast<size_t>(std::ranges::mismatch(closing, prompt).in2 - prompt.begin());

  messages.push_back(message_of("assistant", answer));
  messages.push_back(message_of("user", "Thanks"));
  std::string earlier = text_after(render(messages), question);
  earlier = earlier.substr(0, earlier.find(answer));
  prompt.erase(0, skipped);
  earlier.erase(0, skipped);
  if (earlier.starts_with(prompt)) return {.always = prompt};
  if (prompt.starts_with(earlier)) return {.always = earlier, .optional = prompt.substr(earlier.size())};
  refuse_turn(message, fmt::format("the chat template starts it with {}, but its generation prompt ends in {}.",
                                   quote(earlier), quote(prompt)));
}

size_t AnswerFinder::find_start(size_t message, const Marked& marked) const {
  if (message > 0) {
    const std::string prompt = render(messages_before(message), /*add_generation_prompt=*/true);
    if (text_.starts_with(prompt) && prompt.size() <= marked.marker) return prompt.size();
  }
  // Earlier turns have changed now that more follow, or this one lacks a part of the generation prompt.
  const Header header = header_of(message);
  const std::string_view before = std::string_view(marked.text).substr(0, marked.marker);
  const size_t at = header.always.empty() ? nowhere : before.rfind(header.always);
  if (at == nowhere) refuse_turn(message, "the chat template puts no generation prompt before it.");
  const size_t start = at + header.always.size();
  if (!text_.starts_with(before.substr(0, start))) {
    refuse_turn(message, "what the chat template prints before it depends on its content.");
  }
  if (std::string_view(text_).substr(start).starts_with(header.optional)) return start + header.optional.size();
  if (!before.substr(start).starts_with(header.optional)) return start;
  refuse_turn(message, fmt::format("it does not go on from the generation prompt, which ends in {}.\n  If it has "
                                   "thoughts, do not set \"enable_thinking\" to false.",
                                   quote(header.optional)));
}

std::string_view AnswerFinder::through_end_of_turn(std::string_view text) const {
  text = text.substr(std::min(text.find(marker_), text.size()));
  size_t end = nowhere;
  for (const std::string& token : ends_.all) {
    if (const size_t at = text.find(token); at != nowhere) end = std::min(end, at + token.size());
  }
  return end == nowhere ? "" : text.substr(0, end);
}

size_t AnswerFinder::find_end(size_t message, const Marked& marked) const {
  const std::string_view closing = through_end_of_turn(marked.text);
  const auto is_own = [&] {
    const std::string_view token =
        closing.substr(std::min(closing.find_first_not_of(" \n", marker_.size()), closing.size()));
    if (message + 1 == conversation_.messages.size() || std::ranges::count(ends_.all, token) > 0) return true;
    // With other text before it, the token may be a later message's. So see what follows the marker without those.
    Json messages = messages_before(message);
    messages.push_back(marked.message);
    return through_end_of_turn(render(messages)) == closing;
  };
  if (closing.empty() || !is_own()) {
    refuse_turn(message, fmt::format("the chat template does not end it with {}.", ends_.usual));
  }
  const std::string_view after = std::string_view(marked.text).substr(marked.marker + closing.size());
  if (text_.ends_with(after)) return text_.size() - after.size();
  refuse_turn(message, "what the chat template prints after it depends on its content.");
}

TextSpan AnswerFinder::find(size_t message) const {
  const Marked marked = mark(message);
  const TextSpan span{.start = find_start(message, marked), .end = find_end(message, marked)};
  if (span.start >= span.end) refuse_turn(message, "the chat template leaves it out.");
  return span;
}

}  // namespace lockstep::chat
