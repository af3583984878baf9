#include "lockstep/data/inheritance.hpp"

#include <algorithm>
#include <unordered_map>

#include "data/table/parsing/words.hpp"

namespace lockstep {
namespace {

/// Equal names match first, and then those that are left by their `key`.
template <typename Key>
NameMatch match_names(std::span<const std::string> now, std::span<const std::string> before, const Key& key) {
  NameMatch match{.places = std::vector<int64_t>(now.size(), -1), .earlier = std::ssize(before)};
  std::vector<bool> taken(before.size());
  const auto pair_by = [&](const auto& spell) {
    std::unordered_map<std::string, int64_t> free;
    for (int64_t place = 0; place < match.earlier; ++place) {
      if (!taken[place]) free.emplace(spell(before[place]), place);
    }
    for (size_t i = 0; i < now.size(); ++i) {
      if (match.places[i] >= 0) continue;
      if (const auto found = free.extract(spell(now[i]))) taken[match.places[i] = found.mapped()] = true;
    }
  };
  pair_by([](const std::string& name) { return name; });
  pair_by(key);
  for (size_t i = 0; i < now.size(); ++i) {
    if (match.places[i] < 0) match.added.push_back(now[i]);
  }
  for (size_t place = 0; place < before.size(); ++place) {
    if (!taken[place]) match.lost.push_back(before[place]);
  }
  return match;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!trim(line).empty()) lines.emplace_back(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

}  // namespace

std::shared_ptr<const Inheritance> own_inheritance(const Encoding& saved) {
  if (saved.edition == 1) return nullptr;
  return std::make_shared<const Inheritance>(Inheritance{.encoding = saved, .outputs = std::ssize(saved.class_names)});
}

bool NameMatch::changes_nothing() const {
  return std::ssize(places) == earlier && std::ranges::count(places, -1) == 0 && std::ranges::is_sorted(places);
}

NameMatch match_classes(std::span<const std::string> now, std::span<const std::string> before) {
  return match_names(now, before, [](const std::string& name) { return category_key(name, false); });
}

std::optional<NameMatch> match_nodes(const Encoding& now, const Encoding& before) {
  constexpr const char* file = "nodes.txt";
  if (!now.files.contains(file) || !before.files.contains(file)) return std::nullopt;
  return match_names(lines_of(now.files.at(file)), lines_of(before.files.at(file)),
                     [](const std::string& name) { return fold(name, true); });
}

std::vector<std::string> classes_with(std::vector<std::string> found, const Inheritance* inheritance) {
  if (inheritance == nullptr) return found;
  std::vector<std::string> all = inheritance->encoding.class_names;
  const NameMatch match = match_classes(found, all);
  const bool fits = std::ssize(all) + std::ssize(match.added) <= inheritance->outputs;
  if (!fits || match.lost.empty() || match.added.size() == found.size()) return found;
  for (size_t i = 0; i < found.size(); ++i)
    (match.places[i] < 0 ? all.emplace_back() : all[match.places[i]]) = found[i];
  return all;
}

}  // namespace lockstep
