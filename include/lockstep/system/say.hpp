#pragma once

#include <cstdio>
#include <string_view>

namespace lockstep {

/// Whether `stream` is a terminal that can move its cursor.
bool is_terminal(std::FILE* stream);

/// What clears a progress bar from such a terminal, for the line that takes its place.
inline constexpr std::string_view erase_bar = "\r\x1b[J";

// Each is one write to standard error, so that the lines of several ranks do not mix. Control characters are escaped.
void say(std::string_view label, std::string_view text);
inline void say_error(std::string_view text) { say("error: ", text); }
inline void say_warning(std::string_view text) { say("warning: ", text); }

}  // namespace lockstep
