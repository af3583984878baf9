#include "lockstep/system/say.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "lockstep/core/text.hpp"

namespace lockstep {

bool is_terminal(std::FILE* stream) {
  const char* type = std::getenv("TERM");
  return ::isatty(::fileno(stream)) == 1 && (type == nullptr || std::string_view(type) != "dumb");
}

// Unlike fmt::print, fputs does not throw.
void say(std::string_view label, std::string_view text) {
  (void)std::fputs(fmt::format("{}{}{}\n", is_terminal(stderr) ? erase_bar : "", label, printable(text)).c_str(),
                   stderr);
}

}  // namespace lockstep
