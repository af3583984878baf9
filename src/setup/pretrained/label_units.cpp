#include "setup/pretrained/label_units.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace lockstep {
namespace {

/// An output y stands for y · deviation + mean.
struct OutputScale {
  double mean = 0;
  double deviation = 1;
};

OutputScale output_scale_in(const Json& section) {
  const Json target = section.value("target", Json::object());
  return {.mean = target.value("mean", 0.0), .deviation = target.value("std", 1.0)};
}

}  // namespace

void rescale_inherited_head(const RunSetup& setup, const Json& config, const InitReport& report, StateDict& weights) {
  if (!setup.options.loss.targets.wants_quantities() || !config.contains("lockstep")) return;
  const OutputScale from = output_scale_in(config);
  const Encoding& now = setup.data.train.encoding();
  OutputScale to{.mean = now.target_offset, .deviation = now.target_scale};
  // Another label's units mean nothing here, so the head goes back to the deviations in which it was trained.
  if (config.value(Json::json_pointer("/lockstep/data/label"), "") != setup.options.data.names.label_column) {
    to = config.contains("target") ? from : output_scale_in(config.at("lockstep"));
  }

  const std::string head = setup.model.layers().back().name;
  for (LazyTensor& stored : weights) {
    const bool is_bias = stored.name == head + ".bias";
    if ((!is_bias && stored.name != head + ".weight") || std::ranges::count(report.loaded, stored.name) == 0) continue;
    HostTensor tensor = stored.load();
    for (float& value : tensor.values<float>()) {
      value = static_cast<float>(((value * from.deviation) + (is_bias ? from.mean - to.mean : 0)) / to.deviation);
    }
    stored = std::move(tensor);
  }
}

}  // namespace lockstep
