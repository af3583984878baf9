#pragma once

/// The function `name` of type `Type`, which another file of the same namespace defines. With it, a table's row also
/// declares the function that it names, so a new entry is a file and a row, and needs no header.
/// The table must not be in an unnamed namespace, where the function would then be looked for.
#define LOCKSTEP_EXTERN(Type, name) \
  [] {                              \
    extern Type name;               \
    return name;                    \
  }()
