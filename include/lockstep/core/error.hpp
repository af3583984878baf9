#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

enum class ExitCode {
  done = 0,
  bug = 1,
  bad_input = 2,  ///< The config, the data or the environment.
  guard_stop = 3,
  rank_lost = 4,
  storage = 5,  ///< The run folder.
  preempted = 75,
};

/// A failure with a message for the user: what is wrong and where, then on indented lines what to do.
/// Whoever prints it puts "error: " in front.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

template <typename... Arguments>
[[noreturn]] void fail(ExitCode code, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(code, fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Fails with `ExitCode::bad_input`.
template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  fail(ExitCode::bad_input, message, std::forward<Arguments>(arguments)...);
}

/// Checks what only a bug in lockstep could break, in every build type.
inline void expect(bool holds, std::string_view invariant) {
  if (!holds) fail(ExitCode::bug, "a bug in lockstep: expected that {}. Please report it.", invariant);
}

}  // namespace lockstep
