#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

/// Reads the tensors piece by piece, and writes each in its precision. Equal tensors give equal bytes. The content is
/// on the disk when this returns; a failure is `ExitCode::storage`. `dtypes` may name, for each tensor, the type that
/// it is to have in the file, such as "BF16" or "F64" for floats. A `note` goes into the file's metadata, under
/// "lockstep".
void write_safetensors(const std::filesystem::path& file, const StateDict& tensors,
                       std::span<const std::string> dtypes = {}, const std::string& note = "");

/// Reads the header alone, and trusts nothing in it. The tensors are in its order, and keep the file open, so it may be
/// moved or deleted. F16 and BF16 stay so, and small integers are widened to i32.
StateDict open_safetensors(const std::filesystem::path& file, ExitCode on_failure, std::string* note = nullptr);

/// All their values, with F16 and BF16 widened to f32.
std::vector<HostTensor> read_safetensors(const std::filesystem::path& file, ExitCode on_failure);

}  // namespace lockstep
