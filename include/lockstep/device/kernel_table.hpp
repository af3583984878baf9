#pragma once

// A back end lists its kernels in one table, whose rows also declare the functions that they name. So a new kernel is
// a file and a row, and there is no header of declarations for which every other kernel would be compiled again.
// The table must not be in an unnamed namespace, where the functions would then be looked for.

/// The function `name` of type `Type`, which another file of the same namespace defines.
#define LOCKSTEP_EXTERN(Type, name) \
  [] {                              \
    extern Type name;               \
    return name;                    \
  }()

/// The start of a row: the op's kind, and the function `prepare_<op>`. The table's file defines the type `Prepare`.
#define LOCKSTEP_KERNEL(op) #op, LOCKSTEP_EXTERN(Prepare, prepare_##op)
