#pragma once

#include <string_view>

#include "lockstep/io/zip_archive.hpp"

namespace lockstep {

/// The .npy file that `numpy.savez` stored as `member`, or with an empty name the archive's only one. A stored member
/// is not copied.
FileContent read_npz_member(const FileContent& file, std::string_view member);

}  // namespace lockstep
