#pragma once

// What a rank's `Watchdog` and a `Monitor` say to each other, once `Channel` has let them meet.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lockstep/core/error.hpp"
#include "lockstep/system/shared_memory.hpp"
#include "lockstep/watchdog/bytes.hpp"

namespace lockstep {

/// A hash of a rank's weights after `step`.
struct WeightsDigest {
  int64_t step = 0;
  uint64_t hash = 0;
};

struct RankStatus {
  uint64_t progress = 0;  ///< Changes whenever the rank advances.
  int64_t step = 0;
  bool busy = false;  ///< In work that may be slow: loading, compiling, saving.
  /// All ranks have met at the end of the run. From here on, mpirun kills the rest as soon as one exits with a code.
  bool finished = false;
  int host = 0;                         ///< Its `Member::host_index`.
  bool outlives_peers = false;          ///< If another host is lost, it stays for the survivors' save.
  std::optional<WeightsDigest> digest;  ///< Once it has stopped for that.
  bool faulty = false;                  ///< Its device was shown to compute wrongly.
  ShortText<127> activity;
  ShortText<127> waits_in;  ///< Empty unless it waits for other ranks.
  ShortText<255> reassurance;
  ShortText<127> failure_in_save;  ///< The error that ended its part in the survivors' save.

  bool waits() const { return !waits_in.view().empty(); }
};

/// A rank's first message. Its host's name follows.
struct Hello {
  int rank = 0;
  int pid = 0;
  double timeout_s = 0;
  /// Its `RankStatus`, from which a monitor on the same host learns exactly where it died or froze.
  SharedMemory::Handle status;
};

/// A rank's further messages. If it has failed, the error's text follows.
struct Heartbeat {
  RankStatus status;
  ExitCode failure = ExitCode::done;
  bool asked_to_stop = false;
  bool ending = false;  ///< The job's error has been reported, by whomever.
  bool leaving = false;
};

/// Of the survivors' digests with rank 0's.
struct Comparison {
  bool is_complete = false;
  std::optional<int> dissenter;
};

/// A monitor's answer to each heartbeat. If the job must end, the error's text follows.
struct Order {
  bool stop = false;
  ExitCode end = ExitCode::done;
  bool saves_first = false;  ///< Nobody ends yet: the first host saves the last completed step.
  Comparison comparison;
};

inline double seconds_between_beats(double timeout_s) { return std::clamp(timeout_s / 20, 0.01, 0.25); }

}  // namespace lockstep
