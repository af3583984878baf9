#include "data/chat/chat_outline.hpp"

#include <algorithm>
#include <unordered_set>

#include "data/chat/chat_file.hpp"
#include "data/chat/template_option.hpp"
#include "data/rows_file.hpp"
#include "data/text/json_documents.hpp"
#include "lockstep/core/hash.hpp"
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
  return std::ranges::any_of(std::span(rows).first(std::min(rows.size(), enough_rows)), [&](const Row& row) {
    try {
      const Json parsed = parse_row(row.text);
      if (request.model_folder) return has_messages(parsed) || has_question_and_answer(parsed);
      // A model that starts from nothing learns from plain text, if the rows have any.
      return has_messages(parsed) && !parsed.contains("text");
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
  TemplateOption{.path = request.chat_template}.store_in(files, ChatTemplate::today());
  const ChatFile file =
      read_chat_file(content_of(request), ChatEncoder(files, model, largest_context), {.threads = usable_cores()});
  ChatOutline outline;
  std::unordered_set<uint64_t> distinct;
  for (const ChatSample& sample : file.samples) {
    outline.lengths.push_back(sample.uncut_tokens);
    distinct.insert(hash_bytes(std::as_bytes(std::span(sample.tokens)), 0));
  }
  outline.distinct = std::ssize(distinct);
  std::ranges::sort(outline.lengths);
  for (const Notice& notice : file.notices) {
    if (notice.warning) outline.remarks.push_back(notice.text);
  }
  if (std::ranges::all_of(file.samples, &ChatSample::has_system_message)) {
    outline.remarks.emplace_back("Every conversation has a system message, so give generate one too, with --system.");
  }
  return outline;
}

}  // namespace lockstep::chat
