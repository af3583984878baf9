#pragma once

#include "compile/decomposition.hpp"

namespace lockstep {

/// Has the backward pass compute the results of RMS norms and SwiGLU again where it first needs them, so that they are
/// not kept. Each takes one pass over inputs that its own gradient keeps anyway, and gives the same bits again.
Decomposed recompute_cheap_results(Decomposed program);

}  // namespace lockstep
