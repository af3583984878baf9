#include "data/rows_file.hpp"

#include "data/text/json_documents.hpp"
#include "lockstep/io/file_names.hpp"

namespace lockstep {

TextContent content_of(const OutlineRequest& request) {
  return {FileContent(request.path), {.name = request.encoding}};
}

bool may_hold_rows(const OutlineRequest& request) {
  const std::string path = request.path.string();
  if (std::filesystem::is_directory(request.path) || is_json_lines(path)) return false;
  return extension_of(path) != ".md" || request.label || request.text || request.decimal;
}

bool is_named_as_table(const OutlineRequest& request) {
  const std::string extension = extension_of(request.path.string());
  return extension == ".csv" || extension == ".tsv";
}

}  // namespace lockstep
