#pragma once

#include "lockstep/io/file_content.hpp"

namespace lockstep {

bool is_zip(const FileContent& file);

/// The .npy file that `numpy.savez` stored as `member`, or with an empty name the archive's only one. A stored member
/// is not copied.
FileContent read_npz_member(const FileContent& archive, std::string_view member);

}  // namespace lockstep
