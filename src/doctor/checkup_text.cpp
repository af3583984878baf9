#include <nlohmann/json.hpp>

#include <array>
#include <sstream>

#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/doctor/doctor.hpp"

namespace lockstep {
namespace {

const char* name_of(Severity severity) { return std::array{"ok", "warning", "error"}[static_cast<size_t>(severity)]; }

std::string conclusion(const Checkup& checkup) {
  if (checkup.has(Severity::error)) return "Mend the errors before you train here.";
  return checkup.has(Severity::warning) ? "Training will work here, but see the warnings." : "All is well.";
}

}  // namespace

std::string to_text(const Checkup& checkup) {
  std::string text = fmt::format("{} on {}\n", count_of(checkup.ranks, "rank"), count_of(checkup.hosts, "host"));
  for (const Finding& finding : checkup.findings) {
    const bool is_everywhere = finding.hosts.empty() || std::ssize(finding.hosts) == checkup.hosts;
    text += fmt::format("{:<8} {:<11} {}{}\n", name_of(finding.severity), finding.check,
                        is_everywhere ? "" : "on " + join_words(finding.hosts) + ": ", finding.detail);
    std::istringstream fix(finding.fix);
    for (std::string line; std::getline(fix >> std::ws, line);) text += fmt::format("{:21}{}\n", "", line);
  }
  for (const AllReduceTiming& timing : checkup.all_reduces) {
    text += fmt::format("{:21}{:>9} in {:.3g} ms\n", "", format_bytes(timing.bytes), timing.seconds * 1e3);
  }
  return printable(text + conclusion(checkup) + "\n");
}

std::string to_json_text(const Checkup& checkup) {
  Json result{{"ok", !checkup.has(Severity::error)}, {"ranks", checkup.ranks}, {"hosts", checkup.hosts}};
  for (const Finding& finding : checkup.findings) {
    Json entry{{"check", finding.check}, {"status", name_of(finding.severity)}, {"detail", finding.detail}};
    if (!finding.fix.empty()) entry["fix"] = finding.fix;
    if (!finding.hosts.empty()) entry["hosts"] = finding.hosts;
    result["checks"].push_back(entry);
  }
  for (const AllReduceTiming& timing : checkup.all_reduces) {
    result["all_reduce"].push_back(
        {{"bytes", timing.bytes}, {"ms", timing.seconds * 1e3}, {"correct", timing.is_correct}});
  }
  if (checkup.link) {
    result["link"] = {{"gbps", checkup.link->bytes_per_s * 8e-9}, {"latency_us", checkup.link->latency_s * 1e6}};
  }
  return result.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep
