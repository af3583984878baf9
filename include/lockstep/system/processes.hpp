#pragma once

#include <sys/types.h>

namespace lockstep {

/// 0 if there is no such process.
pid_t parent_of(pid_t process);

}  // namespace lockstep
