#pragma once

#include <cstddef>

#include "lockstep/data/batch.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/step/input_layout.hpp"

namespace lockstep {

/// Writes what a pass of `size` reads of `samples` into one slot of the input that starts at `base`.
void write_slot(const Batch& samples, const PassSize& size, const Model& model, const InputLayout& layout, size_t slot,
                std::byte* base);

}  // namespace lockstep
