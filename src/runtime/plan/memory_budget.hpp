#pragma once

#include <memory>

#include "lockstep/comm/world.hpp"
#include "runtime/plan/compiled_model.hpp"

namespace lockstep {

/// Collective: chooses the exchange and compiles the model. If that needs more memory than a rank has, it refuses, and
/// names a micro-batch that fits.
std::unique_ptr<CompiledModel> compile_within_memory(const Model& model, const Workload& workload, World& world,
                                                     Backend& backend);

}  // namespace lockstep
