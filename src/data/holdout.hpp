#pragma once

#include <vector>

#include "lockstep/data/sample_source.hpp"

namespace lockstep {

/// The ids, ascending, of a random `share` of the samples, and of that share of each class to within one sample.
/// Every class keeps a sample to train on. Refuses a share that comes to no sample.
std::vector<int64_t> choose_holdout(const SampleSource& source, double share, uint64_t seed);

}  // namespace lockstep
