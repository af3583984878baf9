#include "runtime/plan/slow_paths.hpp"

#include <algorithm>
#include <sstream>

#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/unfused_attention.hpp"

namespace lockstep {
namespace {

constexpr const char* attention_reason =
    "all its scores are kept in memory, since the fused kernel takes no mask but a causal one, and needs queries, keys "
    "and values of one shape";

void note(std::vector<SlowPath>& paths, const std::string& op, const std::string& reason, const std::string& layer) {
  auto path =
      std::ranges::find_if(paths, [&](const SlowPath& known) { return known.op == op && known.reason == reason; });
  if (path == paths.end()) path = paths.insert(path, {.op = op, .reason = reason});
  if (std::ranges::find(path->layers, layer) == path->layers.end()) path->layers.push_back(layer);
}

}  // namespace

std::vector<SlowPath> slow_paths_of(const CompiledPasses& passes) {
  std::vector<SlowPath> paths;
  for (const Plan* plan : passes.frequent_plans()) {
    for (const Launch& launch : plan->launches) {
      if (!launch.kernel.slow_path.empty()) note(paths, launch.kind, launch.kernel.slow_path, launch.origin.layer);
      if (launch.kind == ops::Matmul::name && launch.origin.type == ops::unfused_attention) {
        note(paths, "attention", attention_reason, launch.origin.layer);
      }
    }
  }
  return paths;
}

std::vector<SlowPath> slow_paths_of_all_ranks(const CompiledPasses& passes, World& world) {
  constexpr char end = '\0';
  std::string mine;
  for (const auto& [op, reason, layers] : slow_paths_of(passes)) {
    for (const std::string& layer : layers) mine += op + end + reason + end + layer + end;
  }
  std::vector<SlowPath> paths;
  for (const std::string& theirs : world.all_gather(mine, "listing the slow paths")) {
    std::istringstream fields(theirs);
    const auto read = [&](std::string& field) { return static_cast<bool>(std::getline(fields, field, end)); };
    for (std::string op, reason, layer; read(op) && read(reason) && read(layer);) note(paths, op, reason, layer);
  }
  return paths;
}

}  // namespace lockstep
