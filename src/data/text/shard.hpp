#pragma once

#include "lockstep/io/file_content.hpp"

namespace lockstep {

/// The tokens in a file, of `width` bytes each: all of it (nanoGPT), or what follows the header of llm.c or of NumPy.
std::span<const std::byte> tokens_of_shard(const FileContent& file, size_t width);

}  // namespace lockstep
