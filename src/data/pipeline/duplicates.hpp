#pragma once

// Samples with equal inputs.

#include <functional>
#include <span>
#include <vector>

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Data with fewer distinct samples than this is likely to repeat them by nature.
constexpr int64_t few_distinct = 20;

/// For each hash, the index of the first that equals it.
std::vector<int32_t> first_equals(std::span<const uint64_t> hashes);

struct Inputs {
  int64_t samples = 0;
  SampleHashes hashes;                                       ///< With `full`.
  std::function<std::vector<double>(int64_t id)> values_of;  ///< Empty for texts, which do not repeat by nature.
  int64_t most_categories = 0;                               ///< Of any one column of a table.
  int threads = 1;
};

/// One input of a sample, as evaluation reads it. Empty if the sample is corrupt.
std::vector<double> values_of_input(const SampleSource& source, int64_t id, size_t field);

/// A source's inputs as evaluation reads them. `hashes` may be empty.
Inputs inputs_of(const SampleSource& source, SampleHashes hashes, int threads);

/// For each sample, the id of the first with the same input. Empty if there are no duplicates, or if repeats are the
/// data's nature: it has very few distinct samples, a few without measurements, or a few thousand at most that are
/// most of those that its inputs' values can form, or that one category tells apart.
std::vector<int32_t> find_duplicates(const Inputs& inputs, int64_t classes);

}  // namespace lockstep
