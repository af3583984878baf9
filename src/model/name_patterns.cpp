#include "lockstep/model/name_patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::string without_exemption(const std::string& glob) { return glob.substr(glob.starts_with('!') ? 1 : 0); }

bool matches_any(const std::string& glob, std::span<const Parameter> parameters) {
  return std::ranges::any_of(parameters, [&](const Parameter& parameter) { return matches(glob, parameter); });
}

std::string advice_on_glob(const std::string& glob, std::span<const Parameter> parameters) {
  for (const std::string& wider : {glob + ".*", "*" + glob, "*" + glob + "*"}) {
    if (matches_any(wider, parameters)) return "Did you mean " + quote(wider) + "?";
  }
  return fmt::format("A glob must match a whole name. The names are {}.", summarise_names(parameters));
}

}  // namespace

bool matches(const std::string& glob, const Parameter& parameter) {
  const auto fits = [&](const std::string& name) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; };
  return fits(parameter.name) || std::ranges::any_of(parameter.aliases, fits) ||
         (!parameter.short_name.empty() && fits(parameter.short_name));
}

bool selects(std::span<const std::string> globs, const Parameter& parameter) {
  bool selected = !globs.empty() && globs.front().starts_with('!');
  for (const std::string& glob : globs) {
    if (matches(without_exemption(glob), parameter)) selected = !glob.starts_with('!');
  }
  return selected;
}

void check_globs(const std::string& key, std::span<const std::string> globs, std::span<const Parameter> parameters) {
  for (const std::string& entry : globs) {
    const std::string glob = without_exemption(entry);
    if (matches_any(glob, parameters)) continue;
    refuse("{} has {}, which matches no tensor\n  {}", quote(key), quote(glob), advice_on_glob(glob, parameters));
  }
}

std::string with_any_index(const std::string& name) {
  std::string glob;
  for (size_t begin = 0; begin <= name.size();) {
    const size_t end = std::min(name.find('.', begin), name.size());
    const bool is_index = end > begin && name.find_first_not_of("0123456789", begin) >= end;
    glob += (begin > 0 ? "." : "") + (is_index ? "*" : name.substr(begin, end - begin));
    begin = end + 1;
  }
  return glob;
}

std::string summarise_names(std::span<const Parameter> parameters) {
  constexpr size_t most = 16;
  std::vector<std::string> kinds;
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    const std::string kind = with_any_index(parameter.name);
    if (std::ranges::count(kinds, kind) > 0) continue;
    kinds.push_back(kind);
    if (names.size() < most) names.push_back(quote(parameter.name));
  }
  if (names.size() < parameters.size()) names.push_back(fmt::format("{} more", parameters.size() - names.size()));
  return join_words(names);
}

}  // namespace lockstep
