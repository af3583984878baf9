#include "train/recovery/text_trials.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

/// Its samples are named by their positions in the global batch.
class TextTrials {
 public:
  TextTrials(World& world, Executor& executor, const Dataset& data, const Batch& shard)
      : world_(world), executor_(executor), data_(data), shard_(shard), arrays_(data.spec(), shard.samples) {}

  /// Of a sample that is not kept, only the first token stays, which nearly all texts share. It has no target.
  StepReport measure(const std::function<bool(int64_t position)>& keeps) {
    world_.advance("looking for bad samples");
    std::vector<SampleLength> lengths(shard_.global_lengths.begin(), shard_.global_lengths.end());
    for (int64_t position = 0; position < shard_.global_samples; ++position) {
      if (!keeps(position)) lengths[position] = {.tokens = 1};
    }
    shard_.copy_to(arrays_, 0);
    const TargetRequest& targets = data_.target_request();
    for (int64_t row = 0; row < shard_.samples && targets.wants_classes() && targets.ignore_index; ++row) {
      if (keeps(shard_.first + row)) continue;
      std::ranges::fill(elements_of<int32_t>(arrays_.rows(1, row, 1)), static_cast<int32_t>(*targets.ignore_index));
    }
    Batch trial = shard_;
    trial.arrays = &arrays_;
    trial.first_row = 0;
    trial.global_lengths = lengths;
    return measure_step(executor_, trial);
  }

 private:
  World& world_;
  Executor& executor_;
  const Dataset& data_;
  const Batch& shard_;
  SampleArrays arrays_;
};

/// By bisection, in ascending order. None if there are more than `most`.
std::vector<int64_t> bad_positions(TextTrials& trials, const TrialJudge& judge, int64_t samples, int64_t most) {
  std::vector<int64_t> bad;
  for (std::vector<Shard> open{{.first = 0, .count = samples}}; !open.empty();) {
    const Shard part = open.back();
    open.pop_back();
    const StepReport report =
        trials.measure([&](int64_t at) { return at >= part.first && at < part.first + part.count; });
    if (report.outcome == StepOutcome::no_targets || !judge.is_bad(report)) continue;
    if (const int64_t half = part.count / 2; half > 0) {
      open.push_back({.first = part.first + half, .count = part.count - half});
      open.push_back({.first = part.first, .count = half});
      continue;
    }
    if (std::ssize(bad) == most) return {};
    bad.push_back(part.first);
  }
  return bad;
}

}  // namespace

Diagnosis find_bad_texts(World& world, Executor& executor, const Dataset& data, const Batch& shard,
                         const TrialJudge& judge) {
  constexpr int64_t most_blamed = 8;
  TextTrials trials(world, executor, data, shard);
  const std::vector<int64_t> bad =
      bad_positions(trials, judge, shard.global_samples, std::min(shard.global_samples / 2, most_blamed));
  const auto is_innocent = [&](int64_t position) { return !std::ranges::binary_search(bad, position); };
  if (bad.empty() || !judge.is_calm(trials.measure(is_innocent))) return {};

  Json mine = Json::array();
  for (int64_t row = 0; row < shard.samples; ++row) {
    if (!is_innocent(shard.first + row)) mine.push_back(shard.sample_ids[row]);
  }
  Diagnosis found{.tensor = default_input_name, .fails_alone = true};
  const std::vector<std::string> all = world.all_gather(mine.dump(), "the diagnosis of a step");
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Json& id : Json::parse(all[rank])) {
      if (!found.rank) found.rank = rank;
      found.sample_ids.push_back(id.get<int64_t>());
    }
  }
  return found;
}

Diagnosis with_places_of_texts(Diagnosis found, const RunSetup& setup, int64_t step) {
  const Dataset& data = setup.data.train;
  if (!data.spec().is_uneven()) return found;
  std::vector<int64_t> others = found.sample_ids;
  if (others.empty()) {
    for (int64_t position = 0; position < setup.sampler.batch_size(step); ++position) {
      others.push_back(data.sample_id(setup.sampler.index_at(step, position)));
    }
    std::ranges::sort(others);
  } else {
    if (found.place.empty()) found.place = data.source().place_of(others.front());
    others.erase(others.begin());
  }
  for (const int64_t id : others) found.other_places.push_back(data.source().place_of(id));
  return found;
}

}  // namespace lockstep
