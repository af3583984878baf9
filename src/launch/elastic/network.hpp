#pragma once

#include <string>

#include "launch/mpi_settings.hpp"

namespace lockstep {

/// The one interface of this host that Open MPI's if_include and if_exclude settings leave to a job, or else "".
/// Those for the ranks' traffic count only if ranks run here.
std::string interface_of_job(const MpiSettings& settings, bool has_ranks);

}  // namespace lockstep
