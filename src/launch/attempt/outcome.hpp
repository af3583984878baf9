#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/watchdog/monitor.hpp"

namespace lockstep {

/// How one start of a job has ended.
struct Outcome {
  int exit_code = 0;
  /// What went wrong, unless the ranks have said so themselves.
  std::optional<std::string> error;
  bool asked_to_stop = false;
  int64_t step = 0;  ///< The latest that a rank has reached.
  /// When the watchdog gave its verdict, or else when the job ended.
  std::chrono::system_clock::time_point noticed;
  std::vector<int> lost;    ///< The ranks that the watchdog blames.
  std::vector<int> faulty;  ///< Those whose device was shown to compute wrongly.

  /// Of the whole job, with its restarts: where its training began, if it has, and where it would resume.
  std::optional<int64_t> first_step;
  int64_t saved_step = 0;
};

/// What the launcher has seen of that end.
struct Ending {
  JobState state;
  int ranks = 0;
  std::optional<int> mpirun_code;  ///< None if it could not even be killed.
  std::string mpirun_said;
  bool asked_to_stop = false;
  bool out_of_patience = false;  ///< The user has pressed Ctrl-C twice.
};

Outcome conclude(const Ending& ending);

}  // namespace lockstep
