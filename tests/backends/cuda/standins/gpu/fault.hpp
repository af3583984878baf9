#pragma once

#include <string_view>

namespace lockstep::standin {

/// None of lockstep's own codes, so that no test can take a fault for the failure that it expects.
inline constexpr int fault_exit_code = 86;

void complain(std::string_view message);

/// Ends the process over something that real hardware would answer with a hang, a crash or a wrong result.
[[noreturn]] void fault(std::string_view message);

/// For what the real library answers with a status: gives that status, and prints the reason that it cannot carry.
template <typename Status>
Status refuse(Status status, std::string_view reason) {
  complain(reason);
  return status;
}

/// Faults unless `covered`. The stand-ins never accept and ignore what they do not model.
void require_modelled(bool covered, std::string_view feature);

}  // namespace lockstep::standin
