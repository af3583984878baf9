#include "train/snapshot.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr int64_t most_parameters_held = int64_t{1} << 20;
constexpr std::array owed_keys{"examination_owed", "evaluation_owed", "ending_owed"};

}  // namespace

StateDict copy_weights(const Runtime& runtime) {
  StateDict weights = runtime.weights();
  for (LazyTensor& weight : weights) {
    if (weight.origin) {
      weight.open = nullptr;
    } else {
      weight = weight.in_memory();
    }
  }
  return weights;
}

StateDict with_averages(const Runtime& runtime, StateDict weights) {
  for (size_t parameter = 0; parameter < weights.size(); ++parameter) {
    if (const std::optional<LazyTensor> average = runtime.average(parameter)) weights[parameter] = average->in_memory();
  }
  return weights;
}

bool is_cheap_to_hold(const Model& model) { return model.parameter_count() <= most_parameters_held; }

bool may_hold_best(const RunSetup& setup) { return !setup.options.train.patience && is_cheap_to_hold(setup.model); }

std::string with_owed(const std::string& state, Owed owed) {
  if (owed == Owed::nothing) return state;
  Json marked = Json::parse(state);
  marked[owed_keys.at(static_cast<size_t>(owed))] = true;
  return marked.dump();
}

Owed owed_by(const Checkpoint& saved) {
  const Json state = Json::parse(saved.state);
  const auto is_noted = [&](const char* key) { return state.contains(key); };
  return static_cast<Owed>(std::ranges::find_if(owed_keys, is_noted) - owed_keys.begin());
}

}  // namespace lockstep
