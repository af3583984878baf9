#include "train/snapshot.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr int64_t most_parameters_held = int64_t{1} << 20;
constexpr const char* owed_key = "evaluation_owed";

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

bool may_hold_best(const RunSetup& setup) {
  return !setup.options.train.patience && setup.model.parameter_count() <= most_parameters_held;
}

std::string with_evaluation_owed(const std::string& state) {
  Json marked = Json::parse(state);
  marked[owed_key] = true;
  return marked.dump();
}

bool owes_evaluation(const Checkpoint& saved) { return Json::parse(saved.state).contains(owed_key); }

}  // namespace lockstep
