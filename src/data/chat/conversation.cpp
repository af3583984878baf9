#include "data/chat/conversation.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "data/chat/rows.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::chat {
namespace {

using Keys = std::initializer_list<const char*>;

const Keys message_list_keys{"messages", "conversations", "conversation"};
const Keys question_keys{"instruction", "prompt", "question", "input"};
const Keys answer_keys{"completion", "output", "response", "answer"};

/// Tables such as Hugging Face's datasets give every row every key, with null or nothing where it has no value.
bool is_nothing(const Json& value) {
  return value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

/// The first of the keys that has a value, or null.
const char* key_in(const Json& object, Keys keys) {
  const auto has = [&](const char* key) { return object.contains(key) && !object.at(key).is_null(); };
  const auto* found = std::ranges::find_if(keys, has);
  return found != keys.end() ? *found : nullptr;
}

const char* filled_key_in(const Json& object, Keys keys) {
  const auto is_filled = [&](const char* key) { return object.contains(key) && !is_nothing(object.at(key)); };
  const auto* found = std::ranges::find_if(keys, is_filled);
  return found != keys.end() ? *found : nullptr;
}

std::string text_under(const Json& object, const char* key) {
  if (!object.at(key).is_string())
    refuse("{} must be a text, but is of type {}.", quote(key), object.at(key).type_name());
  return object.at(key);
}

/// Many data sets keep nested JSON as text.
Json unquoted(Json value, std::string_view name) try {
  return value.is_string() ? parse_row(value.get_ref<const std::string&>()) : std::move(value);
} catch (const Error&) {
  refuse("{} is a text that is not valid JSON.", name);
}

Json list_under(Json& row, const char* key) {
  Json list = unquoted(std::move(row.at(key)), quote(key));
  if (!list.is_array()) refuse("{} must be a list, but is of type {}.", quote(key), list.type_name());
  return list;
}

/// ShareGPT's `from` and `value`, with LLaMA-Factory's speakers for tools.
void rename_sharegpt_keys(Json& message) {
  static const std::map<std::string, std::string> roles{
      {"human", "user"},     {"gpt", "assistant"},  {"chatgpt", "assistant"}, {"model", "assistant"},
      {"bard", "assistant"}, {"bing", "assistant"}, {"observation", "tool"},  {"function_call", "assistant"}};
  const std::string speaker = text_under(message, "from");
  message["role"] = roles.contains(speaker) ? roles.at(speaker) : speaker;
  if (message.contains("value")) message["content"] = Json(message.at("value"));
  message.erase("from");
  message.erase("value");
  if (speaker != "function_call") return;
  const Json calls = unquoted(std::exchange(message["content"], ""), "its \"value\"");
  for (const Json& call : calls.is_array() ? calls : Json::array({calls})) {
    message["tool_calls"].push_back({{"type", "function"}, {"function", call}});
  }
}

/// OpenAI's list of parts.
std::string joined_parts(const Json& parts) {
  std::string text;
  for (const Json& part : parts) {
    if (part.is_string()) {
      text += part.get_ref<const std::string&>();
    } else if (part.is_object() && part.value("type", Json()) == "text" && part.value("text", Json()).is_string()) {
      text += part.at("text").get_ref<const std::string&>();
    } else {
      refuse(
          "its content has a part{} that is not text.\n  Only parts like {{\"type\": \"text\", \"text\": \"...\"}} "
          "are supported.",
          part.contains("type") ? " of type " + part.at("type").dump() : "");
    }
  }
  return text;
}

void settle_content(Json& message) {
  if (key_in(message, {"content"}) == nullptr) {
    if (!message.contains("tool_calls")) refuse("it has no \"content\".");
    return;
  }
  Json& content = message.at("content");
  const bool has_parts = content.is_array() && !content.empty() && content.front().contains("type") &&
                         (content.front().contains("text") || content.front().contains("image_url"));
  // Templates print a tool's result as JSON.
  if (message.at("role") == "tool" && !has_parts) return;
  content = content.is_array() ? joined_parts(content) : text_under(message, "content");
}

void check_tool_calls(const Json& message) {
  if (!message.contains("tool_calls")) return;
  const Json& calls = message.at("tool_calls");
  const auto is_call = [](const Json& call) {
    const Json& function = call.contains("function") ? call.at("function") : call;
    return function.is_object() && function.value("name", Json()).is_string();
  };
  if (message.at("role") != "assistant") refuse("it has \"tool_calls\", but is not the assistant's.");
  if (calls.is_array() && std::all_of(calls.begin(), calls.end(), is_call)) return;
  refuse(
      "its \"tool_calls\" must be a list like [{{\"type\": \"function\", \"function\": {{\"name\": \"...\", "
      "\"arguments\": {{...}}}}}}].");
}

/// Removes the keys by which OpenAI, Axolotl, ms-swift and torchtune say whether a message is trained on.
bool take_whether_trained(Json& message) {
  const bool is_answer = message.at("role") == "assistant";
  bool trained = is_answer;
  for (const std::string key : {"weight", "train", "training", "loss", "masked"}) {
    if (!message.contains(key)) continue;
    const Json value = message.at(key);
    if (!value.is_boolean() && value != 0 && value != 1) {
      refuse("its {} is {}, but only 0 and 1 are supported.", quote(key), value.dump());
    }
    const bool wanted = (value == true || value == 1) != (key == "masked");
    if (wanted && !is_answer) {
      refuse("its {} is {}, but only the assistant's turns can be trained on.", quote(key), value.dump());
    }
    trained = trained && wanted;
    message.erase(key);
  }
  return trained;
}

/// Returns whether it is trained on.
bool settle_message(Json& message) {
  if (!message.is_object()) refuse("it must be an object with \"role\" and \"content\".");
  for (auto entry = message.begin(); entry != message.end();) {
    // Templates ask whether a message has "tool_calls", and not whether there are any.
    const bool is_absent =
        entry.key() == "tool_calls" ? is_nothing(*entry) : entry->is_null() && entry.key() != "content";
    entry = is_absent ? message.erase(entry) : std::next(entry);
  }
  if (!message.contains("role") && message.contains("from")) rename_sharegpt_keys(message);
  if (!message.contains("role")) refuse("it has no \"role\".");
  static const std::array<std::string, 6> roles{"system", "user", "assistant", "tool", "developer", "ipython"};
  if (const std::string role = text_under(message, "role"); std::ranges::count(roles, role) == 0) {
    refuse("its role {} is unknown.\n  The roles are {}.", quote(role), join_words(roles));
  }
  if (const char* key = filled_key_in(message, {"function_call", "train_detail", "training_detail", "loss_scale",
                                                "loss_mask", "images", "audio"})) {
    refuse("its key {} is not supported.", quote(key));
  }
  check_tool_calls(message);
  settle_content(message);
  return take_whether_trained(message);
}

/// TRL's layout: each is a text or a list of messages.
void append_turns(Json& messages, Json& row, const char* key, std::string_view role) {
  Json& given = row.at(key);
  if (!given.is_array()) return messages.push_back(message_of(role, text_under(row, key)));
  for (Json& message : given) messages.push_back(std::move(message));
}

Json messages_of_pair(Json& row, const char* answer_key) {
  Json messages = Json::array();
  for (const Json& pair : filled_key_in(row, {"history"}) != nullptr ? list_under(row, "history") : Json::array()) {
    if (!pair.is_array() || pair.size() != 2) refuse("\"history\" must be a list of [question, answer] pairs.");
    messages.push_back(message_of("user", pair.front()));
    messages.push_back(message_of("assistant", pair.back()));
  }
  const char* key = key_in(row, question_keys);
  if (key == nullptr) refuse("it has {}, but no \"prompt\" or \"instruction\".", quote(answer_key));
  const std::string_view layout = key;
  if (const char* choices = filled_key_in(row, {"choices", "options"}); choices != nullptr && layout == "question") {
    refuse("its {} would be left out.\n  Write them into the \"question\", and remove the key.", quote(choices));
  }
  if (layout == "instruction" || layout == "question") {
    std::string question = text_under(row, key);
    if (const char* input = filled_key_in(row, {"input", "context"})) {
      question += (question.empty() ? "" : "\n\n") + text_under(row, input);
    }
    messages.push_back(message_of("user", question));
  } else {
    append_turns(messages, row, key, "user");
  }
  append_turns(messages, row, answer_key, "assistant");
  return messages;
}

Json messages_of(Json& row) {
  if (const char* key = key_in(row, message_list_keys)) {
    if (filled_key_in(row, {"completion"}) != nullptr)
      refuse("it has both {} and \"completion\". Keep one.", quote(key));
    return list_under(row, key);
  }
  if (const char* key = key_in(row, answer_keys)) return messages_of_pair(row, key);
  if (row.contains("chosen")) {
    refuse("it is a pair of preferences.\n  To train on the better answer, rename \"chosen\" to \"completion\".");
  }
  refuse(
      "it has no conversation.\n  Give each row \"messages\", or \"prompt\" and \"completion\", or Alpaca's "
      "\"instruction\" and \"output\", or ShareGPT's \"conversations\".");
}

void check_row_keys(const Json& row) {
  if (const char* key = filled_key_in(row, {"image", "images", "videos", "audios", "functions", "loss_mask",
                                            "assistant_masks", "completion_mask"})) {
    refuse("its key {} is not supported.", quote(key));
  }
  if (key_in(row, {"weight"}) != nullptr && row.at("weight") != 1) {
    refuse("its \"weight\" is {}, but all conversations count alike.\n  Repeat the row, or remove the key.",
           row.at("weight").dump());
  }
  if (const char* key = key_in(row, {"kto_tag", "label"}); key != nullptr && row.at(key) == false) {
    refuse("its {} is false, which marks a bad answer.\n  Remove the row, or the key.", quote(key));
  }
}

void add_system_message(Conversation& conversation, const Json& row) {
  const char* key = filled_key_in(row, {"system", "system_prompt"});
  if (key == nullptr) return;
  Json& messages = conversation.messages;
  if (messages.front().at("role") == "system") {
    if (messages.front().at("content") == row.at(key)) return;
    refuse("it has both {} and another system message. Keep one.", quote(key));
  }
  messages.insert(messages.begin(), message_of("system", text_under(row, key)));
  for (size_t& index : conversation.trained) ++index;
}

Json arguments_of(Json& row) {
  Json arguments = Json::object();
  if (const char* key = filled_key_in(row, {"chat_template_kwargs"})) {
    const Json given = unquoted(std::move(row.at(key)), quote(key));
    if (!given.is_object()) refuse("{} must be an object, but is of type {}.", quote(key), given.type_name());
    for (const auto& [name, value] : given.items()) {
      if (!value.is_null()) arguments[name] = value;
    }
  }
  for (const char* key : {"tools", "documents"}) {
    // To a template, an empty list is not the same as none.
    if (row.contains(key) && (row.at(key).is_array() || !is_nothing(row.at(key))))
      arguments[key] = list_under(row, key);
  }
  return arguments;
}

}  // namespace

Json message_of(std::string_view role, Json content) { return {{"role", role}, {"content", std::move(content)}}; }

bool has_messages(const Json& row) {
  if (row.is_array()) return !row.empty() && (row.front().contains("role") || row.front().contains("from"));
  const char* key = key_in(row, message_list_keys);
  if (key == nullptr) return false;
  const Json& messages = row.at(key);
  return messages.is_array() || (messages.is_string() && messages.get_ref<const std::string&>().starts_with("[{"));
}

bool has_question_and_answer(const Json& row) {
  const bool has_answer = key_in(row, answer_keys) != nullptr || row.contains("chosen");
  return has_answer && key_in(row, question_keys) != nullptr;
}

Conversation read_conversation(Json row) {
  if (row.is_array()) row = {{"messages", std::move(row)}};
  if (!row.is_object()) refuse("it must be an object, in braces, but is of type {}.", row.type_name());
  check_row_keys(row);
  Conversation conversation{.messages = messages_of(row), .arguments = arguments_of(row)};
  Json& messages = conversation.messages;
  for (size_t index = 0; index < messages.size(); ++index) {
    try {
      if (settle_message(messages[index])) conversation.trained.push_back(index);
    } catch (const Error& error) {
      refuse("message {}: {}", index + 1, error.what());
    }
  }
  if (std::none_of(messages.begin(), messages.end(), [](const Json& one) { return one.at("role") == "assistant"; })) {
    refuse("it has no message of the assistant, so there is nothing to learn from it.");
  }
  add_system_message(conversation, row);
  return conversation;
}

}  // namespace lockstep::chat
