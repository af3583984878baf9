#include "lockstep/observe/screen.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 3> kind_names{"plain", "live", "coloured"};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

const char* relay_variable(const std::FILE* stream) { return stream == stderr ? "LOCKSTEP_STDERR" : "LOCKSTEP_STDOUT"; }

// The bytes of the character that `text` starts with, and its columns.
std::pair<size_t, size_t> measure_first(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  size_t bytes = 1;
  while (bytes < text.size() && (static_cast<unsigned char>(text[bytes]) & 0xC0) == 0x80) ++bytes;
  // From U+3000 on, most are wide. The blocks and lines that lockstep draws with lie below that.
  return {bytes, lead >= 0xE3 ? 2 : 1};
}

}  // namespace

Screen::Screen(std::FILE* stream) : stream_(stream) {
  if (const auto* told = std::ranges::find(kind_names, variable(relay_variable(stream))); told != kind_names.end()) {
    kind_ = static_cast<Kind>(told - kind_names.begin());
    relayed_ = true;
    return;
  }
  // Plain mpirun gives each rank a terminal of its own, even when its output goes to a file.
  if (!is_terminal(stream) || !variable("OMPI_COMM_WORLD_RANK").empty()) return;
  kind_ = variable("NO_COLOR").empty() ? Kind::coloured : Kind::live;
}

std::map<std::string, std::string> Screen::variables_for_ranks(bool shows_output) {
  std::map<std::string, std::string> variables;
  for (std::FILE* stream : {stdout, stderr}) {
    const Kind kind = shows_output ? Screen(stream).kind_ : Kind::plain;
    variables.emplace(relay_variable(stream), kind_names.at(static_cast<size_t>(kind)));
  }
  return variables;
}

size_t Screen::columns() const {
  winsize size{};
  return ::ioctl(::fileno(stream_), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Screen::paint(Colour colour, std::string_view text) const {
  constexpr std::array codes{0, 1, 2, 31, 32, 33, 36};
  if (kind_ != Kind::coloured || colour == Colour::none || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(colour)), text);
}

void Screen::print(std::string_view text) const {
  write(fmt::format("{}{}", is_live() && !relayed_ ? erase_bar : "", text));
}

// Over the old line, and only then erasing the rest, so that it does not flicker.
void Screen::draw(std::string_view line) const { write(fmt::format("\r{}\x1b[J\r", line)); }

void Screen::write(std::string_view text) const {
  (void)std::fwrite(text.data(), 1, text.size(), stream_);
  (void)std::fflush(stream_);
}

size_t columns_of(std::string_view text) {
  size_t total = 0;
  while (!text.empty()) {
    const auto [bytes, columns] = measure_first(text);
    total += columns;
    text.remove_prefix(bytes);
  }
  return total;
}

std::string fit_to(std::string_view text, size_t columns) {
  if (columns_of(text) <= columns) return std::string(text);
  if (columns == 0) return "";
  size_t end = 0;
  for (size_t used = 0;;) {
    const auto [bytes, width] = measure_first(text.substr(end));
    used += width;
    if (used >= columns) break;
    end += bytes;
  }
  return fmt::format("{}…", text.substr(0, end));
}

}  // namespace lockstep
