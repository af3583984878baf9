#include "lockstep/setup/full_ranks.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr const char* full_ranks_key = "full_ranks";

}  // namespace

void keep_passes_of(int full_ranks, int ranks, TrainOptions& train) {
  // In reproducible mode, the passes are the same on any number of ranks.
  if (!train.reproducible && full_ranks > train.full_ranks.value_or(ranks)) train.full_ranks = full_ranks;
}

int full_ranks_in(const Checkpoint& saved, const TrainOptions& train) {
  const Json before = Json::parse(saved.identity.config).value(Json::json_pointer("/train/micro_batch"), Json());
  if (before != (train.micro_batch ? Json(*train.micro_batch) : Json())) return 1;
  const Json state = Json::parse(saved.state);
  const bool has_record = state.contains(full_ranks_key) && state.at(full_ranks_key).is_number_integer();
  return has_record ? state.at(full_ranks_key).get<int>() : 1;
}

std::string with_full_ranks(const std::string& state, int ranks, const TrainOptions& train) {
  const int full_ranks = train.full_ranks.value_or(ranks);
  if (train.reproducible || full_ranks == 1) return state;
  Json marked = Json::parse(state);
  marked[full_ranks_key] = full_ranks;
  return marked.dump();
}

}  // namespace lockstep
