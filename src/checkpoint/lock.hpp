#pragma once

// The lock is the kernel's, on a file that stays: it ends with the process that holds it, however that ends.

#include <filesystem>
#include <optional>

#include "lockstep/core/events.hpp"
#include "lockstep/core/files.hpp"

namespace lockstep {

/// Locks `run` if any job has used it before; writes nothing.
std::optional<File> lock_if_used(const std::filesystem::path& run, Listener& notices);

/// Locks a `run` that `lock_if_used` found unused, unless another job has come first.
File lock_unused(const std::filesystem::path& run, Listener& notices);

/// Notes this process in the file, for the message that other jobs get.
void sign_lock(const File& lock);

}  // namespace lockstep
