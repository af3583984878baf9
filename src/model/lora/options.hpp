#pragma once

#include "model/front_ends.hpp"

namespace lockstep {

/// Reads `model.lora`, and gives `options` its adapters. An `init_from` that has adapters implies that section.
void add_lora(ModelOptions& options, const Section& model, const ModelContext& context);

}  // namespace lockstep
