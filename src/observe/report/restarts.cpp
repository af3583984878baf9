#include <array>
#include <cmath>
#include <ctime>

#include "lockstep/core/text.hpp"
#include "lockstep/observe/figures.hpp"
#include "observe/report/sections.hpp"

namespace lockstep::report {
namespace {

std::string in_utc(double unix_seconds) {
  const std::time_t time = std::llround(unix_seconds);
  std::tm parts{};
  std::array<char, 64> text{};
  if (::gmtime_r(&time, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

}  // namespace

Html restarts(const History& run) {
  Html rows;
  for (const RestartEvent& restart : run.restarts) {
    rows += html(
        "<tr><td class='n'>{}<small>{}</small></td><td class='message'><b>{}</b><small>{}</small></td>"
        "<td class='n'>{}</td><td class='n'>{}</td><td class='message'>{}</td></tr>\n",
        with_commas(restart.lost_after_step), in_utc(restart.time), join_words(restart.lost_hosts), restart.reason,
        with_commas(restart.steps_repeated()), restart.seconds ? fmt::format("{:.1f}", *restart.seconds) : "–",
        join_words(restart.hosts));
  }
  return section("Restarts",
                 "Each loss of a host or a rank, and its cost. Seconds run from noticing it to the next step.",
                 table("guards",
                       html("<th class='n'>after step</th><th>lost</th><th class='n'>steps repeated</th>"
                            "<th class='n'>seconds</th><th>went on with</th>"),
                       rows));
}

}  // namespace lockstep::report
