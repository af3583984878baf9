#include "data/text/json_documents.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {
namespace {

std::string advise_on_field(const nlohmann::json& record) {
  constexpr size_t most_named = 8;
  std::vector<std::string> keys;
  for (const auto& [key, value] : record.items()) {
    if (value.is_string() && keys.size() < most_named) keys.push_back(quote(key));
  }
  if (keys.empty()) return "Give each line one key whose value is a whole document.";
  return fmt::format("Set \"field\" to the key that holds the text: {}.", join_words(keys, "or"));
}

/// `unit` and `number` give the record's place in its file.
std::string take_text(nlohmann::json& record, const std::string& field, std::string_view file, std::string_view unit,
                      int64_t number) {
  if (record.is_string()) return std::move(record.get_ref<std::string&>());
  if (!record.is_object()) {
    refuse(
        "{}, {} {} is not one whole, valid JSON object: it may be cut short, or hold NaN or half of a surrogate pair.\n"
        "  Write a document a line, as in {{\"text\": \"...\"}}. To train on the file as it is, end its name in .txt.",
        file, unit, number);
  }
  const auto text = record.find(field);
  if (text != record.end() && text->is_null()) return {};
  if (text == record.end() || !text->is_string()) {
    refuse("{}, {} {} has no text under {}.\n  {}", file, unit, number, quote(field), advise_on_field(record));
  }
  return std::move(text->get_ref<std::string&>());
}

nlohmann::json parse(std::string_view text) { return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false); }

void for_each_record(const TextContent& file,
                     const std::function<void(nlohmann::json&, std::string_view unit, int64_t number)>& on_record) {
  constexpr std::string_view blanks = " \t\r\n";
  std::string_view rest = file.text();
  const size_t start = rest.find_first_not_of(blanks);
  int64_t number = 0;
  if (start != std::string_view::npos && rest[start] == '[') {
    nlohmann::json records = parse(rest);
    if (!records.is_array()) refuse("{} starts a JSON list, but is not one whole list. Is it cut short?", file.name());
    for (nlohmann::json& record : records) on_record(record, "item", ++number);
    return;
  }
  while (!rest.empty()) {
    const std::string_view line = take_line(rest);
    ++number;
    if (line.find_first_not_of(blanks) == std::string_view::npos) continue;
    nlohmann::json record = parse(line);
    on_record(record, "line", number);
  }
}

}  // namespace

bool is_json_lines(std::string_view name) {
  const std::string extension = extension_of(name);
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json";
}

void for_each_json_document(const TextContent& file, const std::string& field,
                            const std::function<void(std::string)>& on_document) {
  for_each_record(file, [&](nlohmann::json& record, std::string_view unit, int64_t number) {
    on_document(take_text(record, field, file.name(), unit, number));
  });
}

std::string find_text_field(const TextContent& file) {
  struct Use {
    size_t records = 0;
    size_t bytes = 0;
    bool has_phrases = false;  ///< Unlike ids and labels.
  };
  std::map<std::string, Use> uses;
  size_t objects = 0;
  for_each_record(file, [&](const nlohmann::json& record, std::string_view /*unit*/, int64_t /*number*/) {
    if (!record.is_object()) return;
    ++objects;
    for (const auto& [key, value] : record.items()) {
      if (!value.is_string() && !value.is_null()) continue;
      const std::string_view text = value.is_null() ? std::string_view() : value.get_ref<const std::string&>();
      Use& use = uses[key];
      ++use.records;
      use.bytes += text.size();
      use.has_phrases = use.has_phrases || record.size() == 1 || text.size() > 40 ||
                        std::ranges::any_of(text, [](unsigned char c) { return c == ' ' || c >= 0x80; });
    }
  });
  if (objects == 0 || uses.contains("text")) return "text";
  std::erase_if(uses, [&](const auto& entry) { return entry.second.records < objects || !entry.second.has_phrases; });
  if (uses.empty()) {
    refuse(
        "{} has no key that holds a text in every record.\n  Give each record one, as in {{\"text\": \"...\"}}, or "
        "name it with --field. If the records are rows of a table, save them as CSV.",
        file.name());
  }
  return std::ranges::max_element(uses, {}, [](const auto& entry) { return entry.second.bytes; })->first;
}

}  // namespace lockstep
