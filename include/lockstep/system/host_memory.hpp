#pragma once

#include <cstddef>
#include <filesystem>

namespace lockstep {

/// The machine's memory in bytes, or the limit of this process's container or batch job if that is lower.
/// `root` holds proc/ and sys/.
size_t host_memory(const std::filesystem::path& root = "/");

}  // namespace lockstep
