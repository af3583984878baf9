#include "data/chat/chat_outline.hpp"

#include <algorithm>

#include "data/chat/chat_file.hpp"
#include "data/chat/template_option.hpp"
#include "data/rows_file.hpp"
#include "data/text/json_documents.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep::chat {

bool recognises_chat(const OutlineRequest& request) try {
  std::error_code absent;
  if (request.field || std::filesystem::is_directory(request.path, absent)) return false;
  if (!request.model_folder && !is_json_lines(request.path.string())) return false;
  const TextContent file = content_of(request);
  if (file.text().find_first_not_of(" \t\r\n") != file.text().find_first_of("{[")) return false;
  // One bad row should be refused as a conversation, and not turn the file into a text.
  constexpr size_t enough_rows = 8;
  const std::vector<Row> rows = split_into_rows(file);
  return std::ranges::any_of(std::span(rows).first(std::min(rows.size(), enough_rows)), [](const Row& row) {
    try {
      return looks_like_conversation(parse_row(row.text));
    } catch (const Error&) {
      return false;
    }
  });
} catch (const Error&) {
  return false;
}

DataOutline outline_chat(const OutlineRequest& request) {
  if (!request.model_folder) return ChatOutline{};
  const std::string model = request.model_folder->string();
  NamedFiles files = Tokenizer::read_files(*request.model_folder);
  if (!request.chat_template && !ChatTemplate::is_in(files)) {
    refuse(
        "{} has no chat template, as is usual for a base model.\n  Start from the model's instruct version, or add "
        "--chat-template with a .jinja file or the folder of a model that has one.",
        model);
  }
  TemplateOption{.path = request.chat_template}.store_in(files);
  const ChatFile file =
      read_chat_file(content_of(request), ChatEncoder(files, model, largest_context), {.threads = usable_cores()});
  ChatOutline outline;
  for (const ChatSample& sample : file.samples) outline.lengths.push_back(sample.uncut_tokens);
  std::ranges::sort(outline.lengths);
  for (const Notice& notice : file.notices) {
    if (notice.warning) outline.remarks.push_back(notice.text);
  }
  return outline;
}

}  // namespace lockstep::chat
