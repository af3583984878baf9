#include "lockstep/core/shell.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <string_view>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

bool is_plain(unsigned char letter) {
  return std::isalnum(letter) != 0 || std::string_view("/._-+=,:@").find(letter) != std::string_view::npos;
}

// The terminal is never sent a control character, so the shell must make it from an escape.
std::string with_escapes(std::string_view text) {
  std::string escaped;
  for (const unsigned char letter : text) {
    escaped += is_plain(letter) ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter);
  }
  return fmt::format("$'{}'", escaped);
}

}  // namespace

std::string as_shell_word(const std::string& text) {
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted;
  for (const char letter : text) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return fmt::format("'{}'", quoted);
}

std::string as_argument(const std::filesystem::path& path) {
  std::error_code unknown;
  const std::filesystem::path near = path.lexically_relative(std::filesystem::current_path(unknown));
  std::string text = near.empty() || *near.begin() == ".." ? path : near;
  if (text.starts_with('-')) text.insert(0, "./");
  return text.find('\n') != std::string::npos || printable(text) != text ? with_escapes(text) : as_shell_word(text);
}

}  // namespace lockstep
