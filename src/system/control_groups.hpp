#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// The folders whose limits for `controller` ("cpu", "memory") bind this process, in either version of Linux's
/// control groups. `root` holds proc/ and sys/.
std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root, const std::string& controller);

}  // namespace lockstep
