#pragma once

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/core/lazy_tensor.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// For an encoder whose head for a number comes from an earlier run or its export, which has the label's own units.
/// Rescales it for this run's standardised labels, so that it predicts what it did. `config` came with the weights.
void rescale_inherited_head(const RunSetup& setup, const Json& config, const InitReport& report, StateDict& weights);

}  // namespace lockstep
