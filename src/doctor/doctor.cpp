#include "lockstep/doctor/doctor.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "doctor/host_checks.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view purpose = "checking the hosts";
constexpr auto timed_sizes = std::to_array<size_t>({4 << 10, 64 << 10, 1 << 20, 4 << 20, 16 << 20});

std::string pack(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings)
    list.push_back({finding.check, finding.severity, finding.detail, finding.fix});
  return list.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void add_from_host(std::vector<Finding>& findings, Finding finding, const std::string& host) {
  const auto same_check = [&](const Finding& other) { return other.check == finding.check; };
  const auto same = std::ranges::find_if(
      findings, [&](const Finding& other) { return same_check(other) && other.detail == finding.detail; });
  if (same == findings.end()) {
    const auto last = std::find_if(findings.rbegin(), findings.rend(), same_check);
    finding.hosts = {host};
    findings.insert(last == findings.rend() ? findings.end() : last.base(), finding);
  } else if (std::ranges::count(same->hosts, host) == 0) {
    same->hosts.push_back(host);
  }
}

/// Collective.
void gather(World& world, const std::vector<Finding>& mine, std::vector<Finding>& findings) {
  const std::vector<std::string> packed = world.all_gather(pack(mine), purpose);
  for (size_t rank = 0; rank < packed.size(); ++rank) {
    for (const Json& fields : parse_json(packed[rank], purpose, ExitCode::bug)) {
      add_from_host(findings, {.check = fields[0], .severity = fields[1], .detail = fields[2], .fix = fields[3]},
                    world.members()[rank].host);
    }
  }
}

void require_equal_versions(std::vector<Finding>& findings) {
  if (std::ranges::count(findings, "versions", &Finding::check) == 1) return;
  for (Finding& finding : findings) {
    if (finding.check != "versions") continue;
    finding.severity = Severity::error;
    finding.fix = "Install the same build on every host.";
  }
}

Finding judge_all_reduces(const Checkup& checkup) {
  const auto wrong = std::ranges::find(checkup.all_reduces, false, &AllReduceTiming::is_correct);
  if (wrong != checkup.all_reduces.end()) {
    return {.check = "all-reduce",
            .severity = Severity::error,
            .detail = fmt::format("the sums of {} are wrong", format_bytes(wrong->bytes)),
            .fix = "Do not train here. Run the doctor on fewer hosts or GPUs until you find the faulty one."};
  }
  if (!checkup.link) {
    return {.check = "all-reduce",
            .detail = "one rank has nothing to exchange; to time it, run lockstep-run --nproc-per-node 2 doctor"};
  }
  return {.check = "all-reduce",
          .detail = fmt::format("correct on {} ranks; it fits a link of {:.3g} Gbit/s with a latency of {:.3g} µs",
                                checkup.ranks, checkup.link->bytes_per_s * 8e-9, checkup.link->latency_s * 1e6)};
}

void check_devices(World& world, const DeviceAccess& devices, Checkup& checkup) {
  try {
    Device device = devices.open();
    gather(world, {{.check = "device", .detail = device.backend->description()}}, checkup.findings);
    if (world.size() > 1) {
      checkup.all_reduces = time_all_reduces(world, device, timed_sizes);
      checkup.link = fit_link(checkup.all_reduces, world.size());
    }
    checkup.findings.push_back(judge_all_reduces(checkup));
  } catch (const SharedError& error) {
    checkup.findings.push_back(finding_from("device", error));
  }
}

}  // namespace

bool Checkup::has(Severity severity) const { return std::ranges::count(findings, severity, &Finding::severity) > 0; }

Checkup examine_job(World& world, const DeviceAccess& devices) {
  Checkup checkup{.ranks = world.size(), .hosts = world.host_count()};
  std::vector<Finding> mine;
  world.together(purpose, [&] {
    if (world.host_rank() == 0) mine = check_host(world, devices);
  });
  gather(world, mine, checkup.findings);
  require_equal_versions(checkup.findings);
  // Opening the device would only say the same again.
  const auto is_gpu_error = [](const Finding& found) {
    return found.check == "gpu" && found.severity == Severity::error;
  };
  if (std::ranges::none_of(checkup.findings, is_gpu_error)) check_devices(world, devices, checkup);
  return checkup;
}

}  // namespace lockstep
