#pragma once

// What the launcher finds on this host.

#include <optional>
#include <string>

namespace lockstep {

/// How many NVIDIA GPUs this process can see. It is 0 where there is no driver.
int count_gpus();

/// Whether this executable came with its own Open MPI, as in the wheel.
bool has_bundled_mpi();

/// Tells that Open MPI, if there is one, where it lies. It sets variables, so call it before any thread starts.
void locate_bundled_mpi();

/// The mpirun that `launch` starts.
std::string launcher_mpirun();

/// The first line that `program --version` prints, unless it fails or takes too long.
std::optional<std::string> version_banner(const std::string& program);

}  // namespace lockstep
