#pragma once

namespace lockstep {

/// For a rank that is about to end because its job has lost a host. Open MPI's daemons, mpirun among them, go on
/// waiting for each other across a cut link. So if this process's parent is one, a small child stays behind, and kills
/// it unless it ends by itself within a few seconds.
void end_daemon_if_stranded();

}  // namespace lockstep
