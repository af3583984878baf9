#include "data/table/text/text_encoding.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json_count.hpp"

namespace lockstep {
namespace {

constexpr const char* text_column_file = "text_column.json";

}  // namespace

void add_to(Encoding& encoding, const TextEncoding& text) {
  Json json = to_json(text.table);
  json.erase("inputs");
  json["text"] = text.column;
  json["context"] = text.context;
  encoding.files[text_column_file] = json.dump(2) + '\n';
}

std::optional<TextEncoding> text_encoding_of(const Encoding& encoding) try {
  const auto file = encoding.files.find(text_column_file);
  if (file == encoding.files.end()) return std::nullopt;
  Json json = parse_json(file->second, text_column_file);
  json["inputs"] = Json::array();
  return TextEncoding{
      .column = json.at("text"), .context = count_in(json.at("context")), .table = table_encoding_from(json)};
} catch (const Json::exception& problem) {
  refuse("the checkpoint's {} is not as lockstep writes it: {}", text_column_file, problem.what());
}

}  // namespace lockstep
