#pragma once

#include <nlohmann/json.hpp>

#include <vector>

#include "lockstep/core/json.hpp"

namespace lockstep::chat {

/// A row of any of the usual layouts, as `apply_chat_template` takes it.
struct Conversation {
  Json messages = Json::array();
  Json arguments = Json::object();  ///< The row's `tools`, `documents` and `chat_template_kwargs`.
  std::vector<size_t> trained;      ///< The assistant's messages, but for those of weight 0.
};

Json message_of(std::string_view role, Json content);

/// Whether its keys are those of such a conversation, however wrong their values.
bool has_messages(const Json& row);
bool has_question_and_answer(const Json& row);

/// What a row says about its messages is followed or refused. A refusal goes on from the row's place.
Conversation read_conversation(Json row);

}  // namespace lockstep::chat
