#pragma once

#include <string>
#include <vector>

#include "lockstep/launch/launch.hpp"

namespace lockstep {

struct Host {
  std::string name;  ///< Empty for one that the scheduler chooses.
  int ranks = 0;
};

/// Where a job's ranks run. They are numbered host by host.
struct JobLayout {
  std::vector<Host> hosts;
  bool is_local = true;  ///< All on the launcher's own host.

  int ranks() const;
};

JobLayout plan_layout(const LaunchOptions& options);

}  // namespace lockstep
