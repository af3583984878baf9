#include "runtime/optimizer/same_arithmetic.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lockstep/core/text.hpp"

namespace lockstep {

void check_same_arithmetic(World& world, const Backend& backend, const TrainingStep& step) {
  if (world.size() == 1) return;
  const bool repeats_dense_updates = !step.exchange().shards_optimizer() || world.host_count() > 1;
  const std::vector<OptimizerState::Group>& groups = step.optimizer_state().groups();
  const auto repeated = std::ranges::find_if(groups, [&](const OptimizerState::Group& one) {
    return std::holds_alternative<UpdateFormula>(one.group->optimizer.update) &&
           (repeats_dense_updates ? !one.parameters.empty() : !one.tables.empty());
  });
  if (repeated == groups.end()) return;

  constexpr std::string_view purpose = "comparing the ranks' processors";
  const std::vector<std::string> kinds = world.all_gather(backend.arithmetic(), purpose);
  world.together(purpose, [&] {
    const auto other = std::ranges::find_if(kinds, [&](const std::string& kind) { return kind != kinds.front(); });
    if (other == kinds.end()) return;
    refuse(
        "{} is {}, which needs one kind of processor, but rank 0 has {} and rank {} has {}\n  They round differently, "
        "so their weights would drift apart. Run on one kind, or use adamw or sgd.",
        quote(repeated->group->key), repeated->group->type, kinds.front(), other - kinds.begin(), *other);
  });
}

}  // namespace lockstep
