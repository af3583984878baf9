#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace lockstep {

// Each is one write, so that the lines of several ranks do not mix. Unlike fmt::print, neither throws.
inline void say_error(std::string_view text) { std::fputs(fmt::format("error: {}\n", text).c_str(), stderr); }
inline void say_warning(std::string_view text) { std::fputs(fmt::format("warning: {}\n", text).c_str(), stderr); }

}  // namespace lockstep
