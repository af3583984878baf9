#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/host_tensor.hpp"

namespace lockstep {

/// Equal tensors give equal bytes. The content is on the disk when this returns; a failure is `ExitCode::storage`.
void write_safetensors(const std::filesystem::path& file, std::span<const HostTensor> tensors);

/// The tensors in the order of the file's header. F16 and BF16 are widened to f32, and small integers to i32.
/// Nothing in the header is trusted.
std::vector<HostTensor> read_safetensors(const std::filesystem::path& file, ExitCode on_failure);

}  // namespace lockstep
