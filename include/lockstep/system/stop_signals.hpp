#pragma once

#include <vector>

namespace lockstep {

/// The signals that ask a job to save and end. SIGHUP is not one under nohup. Call it once, just before taking them
/// over: it leaves SIGHUP ignored.
std::vector<int> claim_stop_signals();

/// From now on the signals that ask a job to end only set a flag, and a second SIGINT ends the process at once.
void catch_stop_signals();

bool stop_signal_received();
/// That one is a scheduler's warning of the time limit.
bool sigusr1_received();

/// If LOCKSTEP_PARENT names the process that started this one, as Python's package has it, its death is a SIGTERM here.
void stop_with_parent();

}  // namespace lockstep
