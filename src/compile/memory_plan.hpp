#pragma once

#include "compile/lowering.hpp"

namespace lockstep {

/// Gives each unbound region an offset in the scratch memory, such that two overlap only if their lifetimes do not.
Plan place_in_memory(Lowered lowered);

}  // namespace lockstep
