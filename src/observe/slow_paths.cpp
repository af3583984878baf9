#include "lockstep/observe/slow_paths.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

void add_once(std::vector<std::string>& list, const std::string& word) {
  if (std::ranges::find(list, word) == list.end()) list.push_back(word);
}

std::string some_of(const std::vector<std::string>& layers) {
  if (layers.size() <= 3) return join_words(layers);
  return fmt::format("{} and {} more layers", layers.front(), layers.size() - 1);
}

}  // namespace

std::string describe_slow_paths(std::span<const SlowPath> paths) {
  std::vector<std::string> reasons;
  for (const SlowPath& path : paths) add_once(reasons, path.reason);
  std::string text;
  for (const std::string& reason : reasons) {
    std::vector<std::string> ops;
    std::vector<std::string> layers;
    for (const SlowPath& path : paths) {
      if (path.reason != reason) continue;
      add_once(ops, path.op);
      for (const std::string& layer : path.layers) add_once(layers, layer);
    }
    text += fmt::format("Slow path for {} in {}: {}.\n", join_words(ops), some_of(layers), reason);
  }
  return printable(text);
}

Json slow_paths_json(std::span<const SlowPath> paths) {
  Json list = Json::array();
  for (const auto& [op, reason, layers] : paths) list.push_back({{"op", op}, {"reason", reason}, {"layers", layers}});
  return list;
}

}  // namespace lockstep
