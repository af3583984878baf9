#include "lockstep/system/processes.hpp"

#include <fmt/format.h>

#include <fstream>
#include <sstream>
#include <string>

namespace lockstep {

pid_t parent_of(pid_t process) {
  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line, '\0');
  char state = 0;
  pid_t parent = 0;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
  return parent;
}

}  // namespace lockstep
