#pragma once

// The weights in a checkpoint or an incident. The file's metadata says which of them were held in 16 bits, and which
// are left out because they lie unchanged in the run's copy of its initial weights.

#include <filesystem>
#include <map>
#include <string>

#include "lockstep/core/error.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

/// As a safetensors file, with floats in F32. A tensor that has an `origin` is not read.
void write_weights(const std::filesystem::path& file, const StateDict& weights);

/// Any safetensors file's. Those that were left out are found in the run folder around `file`, or beside it, and
/// checked against their hashes. If they are missing or differ, that is `ExitCode::storage`.
StateDict open_weights(const std::filesystem::path& file, ExitCode on_failure);

/// By the model's names.
using TensorOrigins = std::map<std::string, TensorOrigin>;

}  // namespace lockstep
