#pragma once

// What a command tells the command line. CLI11 is slow to compile, so only command_line.cpp sees it.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/core/error.hpp"

namespace lockstep {

/// A `name` without dashes is positional. What fills a `std::string`, or a positional list, is required.
struct Argument {
  std::string name;
  std::string help;
  std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int64_t>*, std::optional<double>*,
               std::vector<std::string>*>
      into;
  std::string value_name;     ///< As in `--run-dir DIR`.
  bool may_be_empty = false;  ///< Otherwise an empty value of an optional string counts as none.
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Argument> arguments;
  std::vector<std::string> examples;  ///< Whole command lines, for --help.
  /// Owns what the arguments are read into.
  std::function<ExitCode()> run;
};

inline Argument config_argument(std::string& config) { return {"CONFIG", "A JSON file", &config}; }

inline Argument run_argument(std::string& run) { return {"RUN", "A run folder, or one checkpoint's folder", &run}; }

inline Argument best_argument(bool& best) {
  return {"--best", "Take the checkpoint with the lowest evaluation loss, not the newest", &best};
}

inline Argument overrides_argument(std::vector<std::string>& overrides) {
  return {"--set", "Replace a value of the config", &overrides, "KEY=VALUE"};
}

}  // namespace lockstep
