#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>

#include "lockstep/observe/screen.hpp"

namespace lockstep {

/// What the progress bar shows. With nothing in it, there is no bar.
struct Progress {
  int64_t step = 0;
  int64_t total_steps = 0;  ///< 0 until training starts.
  int64_t epoch = 0;        ///< 0 until a step is done, and with it the loss and the rate.
  double loss = 0;
  double lr = 0;
  double samples_per_second = 0;  ///< 0 until it is known, and with it the time left.
  double seconds_left = 0;
  std::string trend;    ///< The loss so far, as digits from 0 (its lowest) to 7.
  std::string waiting;  ///< Why no step is being done, if none is. It has passed through `printable`.
  std::string losses;   ///< Several, with their names. They stand for `loss` and its trend.
};

/// One line of fewer than `columns`, which leaves out the least useful parts as it must.
std::string lay_out(const Progress& progress, size_t columns, const Screen& screen);

struct RunFolderNote {
  std::filesystem::path path;
  std::string holder;  ///< How rank 0 has signed its lock.

  bool operator==(const RunFolderNote&) const = default;
};

/// What a restart must know of metrics.jsonl.
struct Milestone {
  enum Kind {
    saved,           ///< A restart would resume from `step`.
    logged_restart,  ///< The launcher need not hand over its restarts again.
    ended,           ///< `step` is the last that was completed.
  };
  Kind kind = saved;
  int64_t step = 0;
};

/// What rank 0 tells lockstep's launcher, as a line among its output: how far it is, or where its run folder is.
using RelayMessage = std::variant<Progress, RunFolderNote, Milestone>;

/// The first character of each such line. No line for a person has it.
inline constexpr char relay_mark = '\x1e';

std::string encode_line(const RelayMessage& message);
std::optional<RelayMessage> decode_line(std::string_view line);

}  // namespace lockstep
