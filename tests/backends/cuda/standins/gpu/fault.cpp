#include "gpu/fault.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace lockstep::standin {

void complain(std::string_view message) { fmt::print(stderr, "stand-in: {}\n", message); }

void fault(std::string_view message) {
  complain(message);
  std::_Exit(fault_exit_code);
}

void require_modelled(bool covered, std::string_view feature) {
  if (!covered) fault(fmt::format("{} is not modelled. Add it, following NVIDIA's documentation.", feature));
}

}  // namespace lockstep::standin
