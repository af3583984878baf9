#include "lockstep/system/host_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "system/control_groups.hpp"

namespace lockstep {

size_t host_memory(const std::filesystem::path& root) {
  auto bytes = static_cast<size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGE_SIZE));
  for (const std::filesystem::path& folder : control_groups(root, "memory")) {
    // No limit reads as "max" in version 2, and as a huge number in version 1.
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (size_t limit = 0; std::ifstream(folder / file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace lockstep
