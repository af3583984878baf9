#pragma once

// No token looks wrong, as a NaN among floats does. So the texts that spoil a step are found by running it again with
// the others blanked out.

#include <functional>

#include "lockstep/train/diagnosis.hpp"

namespace lockstep {

struct TrialJudge {
  std::function<bool(const StepReport&)> is_bad;
  std::function<bool(const StepReport&)> is_calm;
};

/// Collective, for samples of uneven length. It blames those that go bad alone, if they are few and the rest of the
/// batch is calm without them. Otherwise it blames none.
Diagnosis find_bad_texts(World& world, Executor& executor, const Dataset& data, const Batch& shard,
                         const TrialJudge& judge);

/// Adds where the file has the blamed texts, or else all those of the step.
Diagnosis with_places_of_texts(Diagnosis found, const RunSetup& setup, int64_t step);

}  // namespace lockstep
