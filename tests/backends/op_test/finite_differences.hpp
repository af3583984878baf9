#pragma once

#include "backends/op_test/op_test.hpp"

namespace lockstep::test {

/// Takes the op's gradient on `backend`: a loss's from its second output, any other's through `add_backward`. Throws
/// unless it agrees with central differences of the reference back end's forward pass, within `tolerance`.
void check_gradient(Backend& backend, const OpCase& op_case, double tolerance);

}  // namespace lockstep::test
