#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/host_tensor.hpp"

namespace lockstep {

/// Equal tensors give equal bytes. The content is on the disk when this returns; a failure is `ExitCode::storage`.
/// `dtypes` may name, for each tensor, the type that it is to have in the file, such as "BF16" or "F64" for floats.
void write_safetensors(const std::filesystem::path& file, std::span<const HostTensor> tensors,
                       std::span<const std::string> dtypes = {});

/// The tensors in the order of the file's header. F16 and BF16 are widened to f32, and small integers to i32.
/// Nothing in the header is trusted.
std::vector<HostTensor> read_safetensors(const std::filesystem::path& file, ExitCode on_failure);

}  // namespace lockstep
