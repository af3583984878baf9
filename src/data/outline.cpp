#include "lockstep/data/outline.hpp"

#include <algorithm>

#include "data/formats.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

const Format& format_to_outline(const OutlineRequest& request) {
  if (!request.format) {
    return *std::ranges::find_if(
        formats(), [&](const Format& one) { return one.recognises != nullptr && one.recognises(request); });
  }
  if (const Format* named = find_format(*request.format); named != nullptr && named->outline != nullptr) return *named;
  std::vector<std::string> names;
  for (const Format& format : formats()) {
    if (format.outline != nullptr) names.emplace_back(format.name);
  }
  std::ranges::sort(names);
  refuse("--format is {}, but must be {}.", quote(*request.format), join_words(names, "or"));
}

void check_flags(const OutlineRequest& request, const Format& format) {
  const auto check = [&](std::string_view flag, bool is_given, std::string_view purpose) {
    if (!is_given || std::ranges::count(format.init_flags, flag) > 0) return;
    refuse("{} is for {}, but {} is read as {}. Remove it.", flag, purpose, request.path.string(), quote(format.name));
  };
  check("--label", request.label.has_value(), "a table in CSV");
  check("--text", request.text.has_value(), "a table in CSV");
  check("--no-text", request.no_text, "a table in CSV");
  check("--decimal", request.decimal.has_value(), "a table in CSV");
  check("--no-header", request.no_header, "a table or a list of edges");
  check("--field", request.field.has_value(), "JSON Lines");
  check("--chat-template", request.chat_template.has_value(), "conversations");
  check("--encoding", request.encoding.has_value(), "files of text");
}

}  // namespace

void refuse_to_init(const OutlineRequest& request, std::string_view advice) {
  refuse("init takes a table, a folder of images, a text or a list of edges, but {} is none of them.\n  {}",
         request.path.string(), advice);
}

DataOutline outline_data(const OutlineRequest& request) {
  if (std::error_code cause; !std::filesystem::exists(std::filesystem::status(request.path, cause))) {
    refuse("cannot open {}: {}", request.path.string(), cause.message());
  }
  const Format& format = format_to_outline(request);
  check_flags(request, format);
  return format.outline(request);
}

}  // namespace lockstep
