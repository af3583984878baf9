#pragma once

#include "lockstep/core/error.hpp"
#include "lockstep/doctor/doctor.hpp"

namespace lockstep {

/// Of this rank's host. It makes no collective call.
std::vector<Finding> check_host(const World& world, const DeviceAccess& devices);

/// An error's first line is the detail, and its further lines are the fix.
Finding finding_from(const std::string& check, const Error& error);

}  // namespace lockstep
