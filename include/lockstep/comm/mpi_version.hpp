#pragma once

namespace lockstep {

/// Of the Open MPI that lockstep was built with.
int open_mpi_major_version();

}  // namespace lockstep
