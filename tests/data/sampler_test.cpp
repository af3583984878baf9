#include "lockstep/data/sampler.hpp"

#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "support/catch.hpp"

namespace lockstep {
namespace {

using Indices = std::vector<int64_t>;

Indices batch_of(const Sampler& sampler, int64_t step) {
  Indices indices;
  for (int64_t i = 0; i < sampler.batch_size(step); ++i) indices.push_back(sampler.index_at(step, i));
  return indices;
}

std::vector<Shard> shards_of(int64_t batch_size, int ranks, int64_t granule = 1) {
  std::vector<Shard> shards(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    shards[rank] = shard_of(batch_size, {.rank = rank, .ranks = ranks, .granule = granule});
  }
  return shards;
}

TEST_CASE("steps run on across epochs, and each epoch ends with what is left") {
  const Sampler sampler({.samples = 10, .global_batch = 4, .shuffle = false});
  CHECK(sampler.steps_per_epoch() == 3);
  CHECK(batch_of(sampler, 1) == Indices{0, 1, 2, 3});
  CHECK(batch_of(sampler, 3) == Indices{8, 9});
  CHECK(batch_of(sampler, 5) == Indices{4, 5, 6, 7});
  CHECK(sampler.epoch_of(3) == 1);
  CHECK(sampler.epoch_of(4) == 2);
}

TEST_CASE("a batch larger than the data is the whole epoch") {
  const Sampler sampler({.samples = 3, .global_batch = INT64_MAX, .shuffle = false});
  CHECK(sampler.steps_per_epoch() == 1);
  CHECK(batch_of(sampler, 7) == Indices{0, 1, 2});
}

// Saved runs go on from these orders. The values come from a separate implementation in Python.
TEST_CASE("the order of samples and their keys never change") {
  const Sampler small({.samples = 10, .global_batch = 10, .seed = 1});
  CHECK(batch_of(small, 1) == Indices{3, 2, 9, 1, 4, 7, 8, 0, 5, 6});
  CHECK(batch_of(small, 2) == Indices{0, 8, 9, 3, 6, 1, 4, 5, 2, 7});
  CHECK(batch_of(Sampler({.samples = 60'000, .global_batch = 4, .seed = 7}), 1) == Indices{16695, 20760, 32429, 51633});
  CHECK(batch_of(Sampler({.samples = 1'000'000'000'000, .global_batch = 2, .seed = 1}), 1) ==
        Indices{888218939952, 852468075242});
  CHECK(small.sample_key(2, 5) == 0xB93EDBC9A1DBC33U);
}

TEST_CASE("an epoch's order does not depend on the batch size") {
  const Sampler whole({.samples = 50, .global_batch = 50, .seed = 3});
  const Sampler parts({.samples = 50, .global_batch = 8, .seed = 3});
  Indices second_epoch;
  for (int64_t step = 8; step <= 14; ++step) {
    for (const int64_t index : batch_of(parts, step)) second_epoch.push_back(index);
  }
  CHECK(second_epoch == batch_of(whole, 2));
}

TEST_CASE("every order of a few samples is equally likely") {
  const Sampler sampler({.samples = 4, .global_batch = 4, .seed = 1});
  constexpr int expected = 500;
  std::map<Indices, int> counts;
  for (int64_t epoch = 1; epoch <= 24 * expected; ++epoch) ++counts[batch_of(sampler, epoch)];
  REQUIRE(counts.size() == 24);
  double chi_square = 0;
  for (const auto& [order, count] : counts) chi_square += std::pow(count - expected, 2) / expected;
  CHECK(chi_square < 49.7);  // The 99.9th percentile at 23 degrees of freedom.
}

TEST_CASE("a file sorted by class gives batches that are mixed like random draws") {
  const Sampler sampler({.samples = 60'000, .global_batch = 100, .seed = 1});
  double chi_square = 0;
  for (int64_t step = 1; step <= 100; ++step) {
    std::vector<int> counts(10);
    for (const int64_t index : batch_of(sampler, step)) ++counts[index / 6000];
    for (const int count : counts) chi_square += std::pow(count - 10, 2) / 10;
  }
  CHECK(chi_square == Approx(900).margin(3.3 * std::sqrt(2 * 900)));
}

TEST_CASE("a sample's key differs by seed, epoch and id") {
  std::set<uint64_t> keys;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const Sampler sampler({.samples = 10, .global_batch = 1, .seed = seed});
    for (int64_t i = 0; i < 100; ++i) keys.insert(sampler.sample_key(1 + (i / 10), i % 10));
  }
  CHECK(keys.size() == 1000);
}

TEST_CASE("ranks take contiguous runs, and the remainder goes to the lowest") {
  CHECK(shards_of(8, 3) == std::vector<Shard>{{0, 3}, {3, 3}, {6, 2}});
  CHECK(shards_of(2, 4) == std::vector<Shard>{{0, 1}, {1, 1}, {2, 0}, {2, 0}});
}

TEST_CASE("granules are dealt whole, and only the last is short") {
  CHECK(shards_of(18, 3, 4) == std::vector<Shard>{{0, 8}, {8, 8}, {16, 2}});
  CHECK(shards_of(5, 3, 4) == std::vector<Shard>{{0, 4}, {4, 1}, {5, 0}});
  CHECK(shards_of(5, 2, INT64_MAX) == std::vector<Shard>{{0, 5}, {5, 0}});
}

}  // namespace
}  // namespace lockstep
