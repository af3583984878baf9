#include "lockstep/data/dealer.hpp"

#include <algorithm>
#include <vector>

#include "lockstep/core/random.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

/// The tokens of each run of `counts` samples, once one batch of these lengths is dealt.
std::vector<int64_t> dealt_tokens(const std::vector<int64_t>& lengths, const Dealing& dealing,
                                  const std::vector<int64_t>& counts) {
  Dealer dealer(
      Sampler({.samples = std::ssize(lengths), .global_batch = std::ssize(lengths), .shuffle = false}),
      [&](int64_t index) { return SampleLength{.tokens = lengths[index]}; }, dealing);
  dealer.deal(1);
  std::vector<int64_t> tokens;
  int64_t first = 0;
  for (const int64_t count : counts) {
    tokens.push_back(room_for(dealer.lengths().subspan(first, count), Lengths::packed).tokens);
    first += count;
  }
  return tokens;
}

TEST_CASE("ranks get equally many tokens, also where they get unequally many samples") {
  CHECK(dealt_tokens({10, 20, 30, 40, 50, 60, 70, 80}, {.ranks = 2}, {4, 4}) == std::vector<int64_t>{180, 180});
  CHECK(dealt_tokens({10, 20, 30, 40, 50, 60, 70, 80}, {.ranks = 3}, {3, 3, 2}) == std::vector<int64_t>{120, 120, 120});
  // The longest first, each to the lighter rank, would give 70 and 50.
  CHECK(dealt_tokens({30, 30, 20, 20, 20}, {.ranks = 2}, {3, 2}) == std::vector<int64_t>{60, 60});
}

TEST_CASE("a rank's micro-batches get equally many tokens") {
  CHECK(dealt_tokens({10, 20, 30, 40, 50, 60}, {.micro_batch = 2}, {2, 2, 2}) == std::vector<int64_t>{70, 70, 70});
}

TEST_CASE("dealing leaves each step the sampler's samples, with their lengths") {
  const Sampler sampler({.samples = 23, .global_batch = 10, .seed = 5});
  const auto length_at = [](int64_t index) {
    return SampleLength{.tokens = 1 + static_cast<int64_t>(random_bits(1, index) % 100), .targets = index % 2};
  };
  Dealer dealer(sampler, length_at, Dealing{.ranks = GENERATE(1, 3, 4, 16), .micro_batch = 2});
  for (int64_t step = 1; step <= 7; ++step) {
    dealer.deal(step);
    REQUIRE(std::ssize(dealer.lengths()) == sampler.batch_size(step));
    std::vector<int64_t> dealt;
    std::vector<int64_t> sampled;
    for (int64_t position = 0; position < sampler.batch_size(step); ++position) {
      dealt.push_back(dealer.index_at(position));
      sampled.push_back(sampler.index_at(step, position));
      CHECK(dealer.lengths()[position].tokens == length_at(dealt.back()).tokens);
    }
    CHECK(std::ranges::is_permutation(dealt, sampled));
  }
}

}  // namespace
}  // namespace lockstep
