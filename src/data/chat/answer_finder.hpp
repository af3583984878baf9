#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "data/chat/conversation.hpp"
#include "lockstep/tokenizer/chat_template.hpp"

namespace lockstep::chat {

/// Bytes of a rendered conversation.
struct TextSpan {
  size_t start = 0;
  size_t end = 0;
};

/// The text of the tokens that can end the assistant's turn.
struct TurnEnds {
  std::string usual;
  std::vector<std::string> all;
};

/// Finds the assistant's turns in a rendered conversation.
///
/// Searching for a message's text fails where a template changes it, or where another message repeats it. Rendering
/// ever longer prefixes fails where a template rewrites earlier turns. So the conversation is rendered again with a
/// marker in place of one answer. Only the template's own text surrounds the marker, which shows where the turn starts
/// and ends, and all that lies outside must be the same in both renderings.
class AnswerFinder {
 public:
  /// The arguments must outlive it.
  AnswerFinder(const ChatTemplate& chat_template, const TurnEnds& ends, const Conversation& conversation);

  /// What `apply_chat_template` gives.
  const std::string& text() const { return text_; }
  bool prints(std::string_view part) const { return text_.find(part) != std::string::npos; }
  /// From the end of the generation prompt through the end-of-turn token, or a refusal.
  TextSpan find(size_t message) const;
  /// Whether the template prints this message's content.
  bool shows(size_t message) const;

 private:
  /// A rendering with the marker in place of an answer.
  struct Marked {
    Json message;
    std::string text;
    size_t marker = 0;
  };

  /// What the template puts between the end of the message before an answer and that answer.
  struct Header {
    std::string always;    ///< Every turn has this.
    std::string optional;  ///< The rest of the generation prompt, such as Qwen3's empty thoughts.
  };

  std::string render(const Json& messages, bool add_generation_prompt = false) const;
  Json messages_before(size_t message) const;
  Marked mark(size_t message) const;
  Header header_of(size_t message) const;
  size_t find_start(size_t message, const Marked& marked) const;
  size_t find_end(size_t message, const Marked& marked) const;
  /// From the marker through the first token that ends a turn. Empty if there is none.
  std::string_view through_end_of_turn(std::string_view text) const;

  const ChatTemplate& template_;
  const TurnEnds& ends_;
  const Conversation& conversation_;
  std::string text_;
  std::string marker_ = "LockstepMarker";
};

}  // namespace lockstep::chat
