#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

/// Quoted, if a POSIX shell would need that.
std::string as_shell_word(const std::string& text);

/// For a command that the user will paste: from the working folder if it lies there, never like a flag, and quoted if a
/// shell would need that.
std::string as_argument(const std::filesystem::path& path);

}  // namespace lockstep
