#include "train/recovery/cut_rate.hpp"

#include <nlohmann/json.hpp>

#include <fstream>
#include <set>

#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::vector<double> other_rates(const OptimizerOptions& optimizer) {
  std::set<double> rates;
  for (const ParameterGroup& group : optimizer.groups) rates.insert(group.lr);
  rates.erase(optimizer.lr());
  return {rates.begin(), rates.end()};
}

}  // namespace

RecoveryState recovery_state_of(const RunFolder& folder) {
  RecoveryState recovery = folder.recovery();
  if (recovery.lr_scale == 1 || recovery.cut_from > 0) return recovery;
  const Json config = Json::parse(std::ifstream(folder.path() / "config.json"), nullptr, /*allow_exceptions=*/false);
  const Json::json_pointer key("/optimizer/lr");
  if (config.contains(key) && config.at(key).is_number()) config.at(key).get_to(recovery.cut_from);
  return recovery;
}

void note_cut_rates(RecoveryState& recovery, const OptimizerOptions& optimizer) {
  recovery.cut_from = optimizer.lr();
  recovery.cut_group_rates = other_rates(optimizer);
}

RecoveryState at_rates(RecoveryState recovery, const OptimizerOptions& optimizer) {
  if (recovery.cut_from > 0 &&
      (recovery.cut_from != optimizer.lr() || recovery.cut_group_rates != other_rates(optimizer))) {
    recovery.lr_scale = 1;
    recovery.cut_from = 0;
    recovery.cut_group_rates.clear();
  }
  return recovery;
}

std::optional<Notice> describe_cut(const RecoveryState& before, const RecoveryState& now, double rate) {
  if (before.lr_scale == 1) return std::nullopt;
  if (now.lr_scale == 1 && rate == before.cut_from) {
    return Notice{.text =
                      fmt::format("A group's learning rate has changed, so all rates are taken as given. The guards "
                                  "had cut them by a factor of {:.3g}.",
                                  before.lr_scale)};
  }
  if (now.lr_scale == 1) {
    return Notice{
        .text = fmt::format("The new learning rate of {:.3g} is taken as given. The guards had cut {:.3g} to {:.3g}.",
                            rate, before.cut_from, before.cut_from * before.lr_scale)};
  }
  return Notice{.text = fmt::format("after {}, this run's learning rate is {:.3g}, not {:.3g}.\n  Any other "
                                    "optimizer.lr is taken as given.",
                                    count_of(now.rollbacks, "rollback"), rate * now.lr_scale, rate),
                .warning = true};
}

}  // namespace lockstep
