#pragma once

#include <bitset>
#include <cstdint>
#include <vector>

#include "data/chat/answer_finder.hpp"

namespace lockstep::chat {

constexpr int64_t largest_context = 1 << 24;

/// What is rendered as transformers renders it, but is unlikely to be what the user meant.
enum class Doubt {
  system_left_out,
  thoughts_left_out,
  words_beside_call_left_out,
  quoted_arguments,
  end_of_turn_in_content,
  count
};

struct ChatToken {
  uint32_t id : 31;
  uint32_t is_target : 1;  ///< The token before it is trained to predict it.
};

struct EncodedChat {
  std::vector<ChatToken> tokens;  ///< The first `context`.
  int32_t targets = 0;
  int32_t last_target = 0;  ///< Among the `tokens`. Only those before it can affect the loss.
  int32_t uncut_tokens = 0;
  bool has_trained_turn = false;
  bool has_system_message = false;  ///< Which the template prints.
  std::bitset<static_cast<size_t>(Doubt::count)> doubts;
};

/// From a conversation to its tokens and targets. Any thread may call any method.
class ChatEncoder {
 public:
  /// Refuses a template that ends the assistant's turn with no token.
  ChatEncoder(const Tokenizer::Files& files, std::string_view origin, int64_t context);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ChatTemplate& chat_template() const { return template_; }
  int32_t end_of_turn() const { return end_of_turn_; }

  /// A refusal goes on from the row's place.
  EncodedChat encode(const Conversation& conversation) const;

 private:
  void check_is_followed(const Conversation& conversation, const AnswerFinder& finder, EncodedChat& encoded) const;

  Tokenizer tokenizer_;
  ChatTemplate template_;
  size_t context_;
  int32_t end_of_turn_;
  TurnEnds ends_;
};

}  // namespace lockstep::chat
