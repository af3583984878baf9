#pragma once

#include "data/arrays/array.hpp"

namespace lockstep {

Array read_npy(const FileContent& file);

/// A .npy or .npz file, or a member as in data.npz:x.
bool is_array_name(const std::filesystem::path& path);

}  // namespace lockstep
