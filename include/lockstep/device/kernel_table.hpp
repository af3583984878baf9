#pragma once

// A back end lists its kernels in one table, whose rows also declare the functions that they name. So a new kernel is
// a file and a row, and there is no header of declarations for which every other kernel would be compiled again.

#include "lockstep/core/extern_function.hpp"

/// The start of a row: the op's kind, and the function `prepare_<op>`. The table's file defines the type `Prepare`.
#define LOCKSTEP_KERNEL(op) #op, LOCKSTEP_EXTERN(Prepare, prepare_##op)
