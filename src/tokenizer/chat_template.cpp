#include "lockstep/tokenizer/chat_template.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "lockstep/core/text.hpp"
#include "lockstep/jinja/template.hpp"
#include "lockstep/tokenizer/files.hpp"

namespace lockstep {
namespace {

using tokenizers::chat_settings_file;

constexpr const char* date_format = "%Y-%m-%d";

/// By name. transformers takes "tool_use" for a conversation with tools, and otherwise "default".
using TemplateSources = std::map<std::string, std::string>;

/// Empty if the file is not there.
Json object_in(const Tokenizer::Files& files, const char* name, std::string_view origin) {
  if (!files.contains(name)) return Json::object();
  Json content = Json::parse(files.at(name), nullptr, /*allow_exceptions=*/false);
  if (!content.is_object()) refuse("{} is not a JSON object.", tokenizers::name_in(origin, name));
  return content;
}

TemplateSources find_sources(const Tokenizer::Files& files, const Json& config) {
  if (files.contains(tokenizers::chat_template_file)) return {{"default", files.at(tokenizers::chat_template_file)}};
  const Json given = config.value("chat_template", Json());
  if (given.is_string()) return {{"default", given}};
  TemplateSources sources;
  for (const auto& [key, entry] : given.items()) {
    const Json name = entry.is_object() ? entry.value("name", Json()) : Json(key);
    const Json source = entry.is_object() ? entry.value("template", Json()) : entry;
    if (source.is_string() && (name == "default" || name == "tool_use")) sources[name] = source;
  }
  return sources;
}

/// transformers' `special_tokens_map`: the standard ones, and those that a model names for itself.
Json special_tokens_in(const Json& config) {
  Json tokens = Json::object();
  for (const Json& names : {config, config.value("extra_special_tokens", Json())}) {
    if (!names.is_object()) continue;
    for (const auto& [key, value] : names.items()) {
      if (key.ends_with("_token") && value.is_string()) tokens[key] = value;
    }
  }
  return tokens;
}

bool any_mentions(const TemplateSources& sources, std::string_view word) {
  return std::ranges::any_of(sources, [&](const auto& entry) { return entry.second.find(word) != std::string::npos; });
}

std::vector<int32_t> stop_ids_in(const Json& generation_config) {
  std::vector<int32_t> ids;
  for (const Json& id : generation_config.value("eos_token_id", Json())) {
    if (id.is_number_integer()) ids.push_back(id.get<int32_t>());
  }
  return ids;
}

}  // namespace

struct ChatTemplate::Parts {
  TemplateSources sources;
  std::map<std::string, jinja::Template> templates;
  Json special_tokens;
  Json arguments;
  std::string date;
  std::tm midnight{};
  std::vector<int32_t> stop_ids;
};

ChatTemplate::ChatTemplate(const Tokenizer::Files& files, std::string_view origin) {
  const Json config = object_in(files, tokenizers::config_file, origin);
  const Json settings = object_in(files, chat_settings_file, origin);
  const auto parts = std::make_shared<Parts>();
  parts->sources = find_sources(files, config);
  if (!parts->sources.contains("default")) {
    refuse(
        "{} has no chat template, as is usual for a base model.\n  Start from the model's instruct version, or train "
        "with \"data.train.chat_template\": a .jinja file, or the folder of a model that has one.",
        origin);
  }
  for (const auto& [name, source] : parts->sources) {
    const std::string which = name == "default" ? "" : " " + quote(name);
    parts->templates.emplace(name, jinja::Template(source, fmt::format("the chat template{} of {}", which, origin)));
  }
  parts->special_tokens = special_tokens_in(config);
  parts->arguments = settings.value("chat_template_kwargs", Json::object());
  const Json date = settings.value("date", Json(today()));
  if (!parts->arguments.is_object() || !date.is_string() ||
      strptime(date.get_ref<const std::string&>().c_str(), date_format, &parts->midnight) == nullptr) {
    refuse("{} is not as lockstep writes it.", tokenizers::name_in(origin, chat_settings_file));
  }
  parts->date = date;
  parts->stop_ids = stop_ids_in(object_in(files, tokenizers::generation_config_file, origin));
  parts_ = parts;
}

bool ChatTemplate::is_in(const Tokenizer::Files& files) {
  return find_sources(files, object_in(files, tokenizers::config_file, "the tokenizer")).contains("default");
}

void ChatTemplate::replace_in(Tokenizer::Files& files, std::string source) {
  files[tokenizers::chat_template_file] = std::move(source);
  // Some servers read only the config's.
  if (Json config = object_in(files, tokenizers::config_file, "the tokenizer"); config.contains("chat_template")) {
    config["chat_template"] = files.at(tokenizers::chat_template_file);
    files[tokenizers::config_file] = config.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  }
}

std::string ChatTemplate::today() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), date_format, &local)};
}

void ChatTemplate::store_settings(Tokenizer::Files& files, const Json& arguments, const std::string& date) {
  Json settings = Json::object();
  if (!arguments.empty()) settings["chat_template_kwargs"] = arguments;
  const Json config = object_in(files, tokenizers::config_file, "the tokenizer");
  if (any_mentions(find_sources(files, config), "strftime_now")) settings["date"] = date;
  files.erase(chat_settings_file);
  if (!settings.empty()) files[chat_settings_file] = settings.dump(2) + '\n';
}

bool ChatTemplate::add_stop_token(Tokenizer::Files& files, const Tokenizer& tokenizer, int32_t id) {
  Json config = object_in(files, tokenizers::generation_config_file, "the tokenizer");
  std::vector<int32_t> ids = stop_ids_in(config);
  if (const auto end_of_text = tokenizer.end_of_text(); ids.empty() && end_of_text) ids.push_back(*end_of_text);
  if (std::ranges::count(ids, id) > 0) return false;
  ids.push_back(id);
  config["eos_token_id"] = ids;
  config.erase("_from_model_config");  // With it, transformers may take config.json's values instead.
  files[tokenizers::generation_config_file] = config.dump(2) + '\n';
  return true;
}

std::string ChatTemplate::render(const Json& messages, bool add_generation_prompt, const Json& arguments) const {
  Json variables = parts_->special_tokens;
  variables["tools"] = nullptr;
  variables["documents"] = nullptr;
  variables.update(parts_->arguments);
  variables.update(arguments);
  variables["add_generation_prompt"] = add_generation_prompt;
  variables["messages"] = messages;
  const bool for_tools = !variables.at("tools").is_null() && parts_->templates.contains("tool_use");
  return parts_->templates.at(for_tools ? "tool_use" : "default").render(variables, parts_->midnight);
}

std::string ChatTemplate::render(const Json& messages, bool add_generation_prompt) const {
  return render(messages, add_generation_prompt, Json::object());
}

bool ChatTemplate::mentions(std::string_view word) const { return any_mentions(parts_->sources, word); }

const std::string& ChatTemplate::source() const { return parts_->sources.at("default"); }

const Json& ChatTemplate::arguments() const { return parts_->arguments; }

std::optional<std::string> ChatTemplate::date() const {
  return mentions("strftime_now") ? std::optional(parts_->date) : std::nullopt;
}

std::optional<int32_t> ChatTemplate::end_of_turn(const Tokenizer& tokenizer) const {
  const std::string answer = "LockstepAnswer";
  const Json messages =
      Json::array({{{"role", "user"}, {"content", "Hello"}}, {{"role", "assistant"}, {"content", answer}}});
  const std::string text = render(messages, /*add_generation_prompt=*/false);
  const size_t at = text.rfind(answer);
  if (at == std::string::npos) return std::nullopt;
  for (const int32_t id : tokenizer.encode(std::string_view(text).substr(at))) {
    // Some tokenizers have added tokens for runs of spaces.
    if (tokenizer.is_added(id) && tokenizer.token(id).find_first_not_of(" \t\r\n") != std::string::npos) return id;
  }
  return std::nullopt;
}

std::vector<int32_t> ChatTemplate::ids_that_end_a_turn(const Tokenizer& tokenizer) const {
  std::vector<int32_t> ids = parts_->stop_ids;
  for (const std::optional<int32_t> id : {end_of_turn(tokenizer), tokenizer.end_of_text()}) {
    if (id && std::ranges::count(ids, *id) == 0) ids.push_back(*id);
  }
  return ids;
}

}  // namespace lockstep
