#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

std::string host_name();

/// The cores that this process may run on.
std::vector<int> allowed_cores();
/// Those that its parent may run on: under mpirun, what a rank would have if it were not bound.
std::vector<int> launcher_cores();
/// How many cores this process can keep busy: its affinity and its control group's quota both count.
int usable_cores();
/// Rounded down, but at least 1.
int whole_cores(double cores);

/// What OMP_NUM_THREADS asks for, if it is set to a count.
std::optional<int> requested_threads();

}  // namespace lockstep
