#pragma once

#include <span>

#include "lockstep/pt2/program.hpp"
#include "setup/self_check/sample.hpp"

namespace lockstep::self_check {

/// As python/lockstep/_torch/randomness.py runs a module: each mask is its mean, and each other draw is PyTorch's,
/// which becomes one more constant input.
pt2::Program without_randomness(pt2::Program program, std::span<const Draw> draws);

}  // namespace lockstep::self_check
