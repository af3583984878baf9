#pragma once

// Checks a machine, or all of a job's, for what would make training fail or crawl.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/comm/link.hpp"

namespace lockstep {

enum class Severity { ok, warning, error };

struct Finding {
  std::string check;
  Severity severity = Severity::ok;
  std::string detail;
  std::string fix;  ///< Empty only if all is well.
  std::vector<std::string> hosts;
};

struct Checkup {
  int ranks = 1;
  int hosts = 1;
  std::vector<Finding> findings;
  std::vector<AllReduceTiming> all_reduces;
  std::optional<Link> link;  ///< With two or more ranks.

  bool has(Severity severity) const;
};

/// What the doctor cannot find out itself, since it knows no back end.
struct DeviceAccess {
  /// Throws if there is a GPU, but NVIDIA's libraries cannot be used.
  std::function<std::optional<std::string>()> why_no_cuda;
  std::function<std::vector<std::string>()> cuda_libraries;
  /// Collective: what a run with `"device": "auto"` would get.
  std::function<Device()> open;
};

/// Collective. Hosts with the same finding share one entry.
Checkup examine_job(World& world, const DeviceAccess& devices);

std::string to_text(const Checkup& checkup);
std::string to_json_text(const Checkup& checkup);

}  // namespace lockstep
