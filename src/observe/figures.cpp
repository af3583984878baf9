#include "lockstep/observe/figures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/core/text.hpp"

namespace lockstep {

std::string with_commas(int64_t count) {
  const std::string counted = count_of(count, "");
  return counted.substr(0, counted.find(' '));
}

std::string abbreviate(double amount) {
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < prefixes.size(); ++prefix) amount /= 1000;
  if (prefix == 0) return fmt::format("{:.3g}", amount);
  return fmt::format("{:.{}f}{}", amount, amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0, prefixes[prefix]);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  const int64_t hours = whole / 3600;
  if (hours >= 48) return fmt::format("{}d {:02}h", hours / 24, hours % 24);
  if (hours > 0) return fmt::format("{}:{:02}:{:02}", hours, whole / 60 % 60, whole % 60);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string percent(double fraction) { return std::isfinite(fraction) ? fmt::format("{:.1f}%", 100 * fraction) : "–"; }

}  // namespace lockstep
