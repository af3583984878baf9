#include "pt2/metadata.hpp"

#include <algorithm>
#include <charconv>

namespace lockstep::pt2 {
namespace {

// Removes and returns what comes before the first `separator`, or all.
std::string_view cut(std::string_view& text, std::string_view separator) {
  const std::string_view before = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), before.size() + separator.size()));
  return before;
}

// "key,path,type;key,path,type"
std::vector<ModuleCall> module_calls(std::string_view text) {
  std::vector<ModuleCall> calls;
  while (!text.empty()) {
    std::string_view call = cut(text, ";");
    const std::string_view key = cut(call, ",");
    const size_t comma = call.rfind(',');
    if (comma == std::string_view::npos) continue;
    calls.push_back({one_line(key), one_line(call.substr(0, comma)), one_line(call.substr(comma + 1))});
  }
  return calls;
}

// Python's traceback: `File "net.py", line 12, in forward`, and below it the code.
std::vector<SourceLine> source_lines(std::string_view text) {
  constexpr size_t longest_code = 160;
  std::vector<SourceLine> frames;
  while (!text.empty()) {
    std::string_view line = cut(text, "\n");
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
    if (line.starts_with("File \"")) {
      cut(line, "\"");
      SourceLine& frame = frames.emplace_back();
      frame.file = one_line(cut(line, "\", line "));
      std::ranges::replace(frame.file, '\\', '/');
      const std::string_view number = cut(line, ", in ");
      std::from_chars(number.data(), number.data() + number.size(), frame.line);
      frame.function = one_line(line);
    } else if (!frames.empty() && frames.back().code.empty()) {
      frames.back().code = one_line(line.substr(0, longest_code));
    }
  }
  return frames;
}

}  // namespace

void read_metadata(const Document& metadata, Node& node) {
  const auto field = [&](const char* key) -> std::string_view {
    return metadata.contains(key) ? std::string_view(metadata.at(key).get_ref<const std::string&>()) : "";
  };
  node.modules = module_calls(field("nn_module_stack"));
  node.stack = source_lines(field("stack_trace"));
  std::string_view function = field("torch_fn");
  cut(function, ";");
  node.torch_function = one_line(function);
}

}  // namespace lockstep::pt2
