#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/data/pass_size.hpp"
#include "lockstep/data/sample_source.hpp"
#include "lockstep/data/sampler.hpp"

namespace lockstep {

/// The length of the sample at an index of a dataset.
using LengthAt = std::function<SampleLength(int64_t index)>;

/// What so many tokens and targets cost. The head of a language model is about a third of its other layers.
constexpr int64_t work_of(int64_t tokens, int64_t targets) { return (3 * tokens) + targets; }

/// The smallest pass that holds these samples.
PassSize room_for(std::span<const SampleLength> samples, Lengths lengths);

/// Puts each step's samples of uneven length in an order that gives the ranks, and each rank's passes, about equal
/// work. Which samples a step has, and how many each pass takes, stay as they are.
class Dealer {
 public:
  /// Without a `dealing`, the samples keep the sampler's order.
  Dealer(const Sampler& sampler, LengthAt length_at, std::optional<Dealing> dealing);

  /// Allocates nothing.
  void deal(int64_t step);
  /// By position in the global batch that was last dealt.
  int64_t index_at(int64_t position) const { return cards_[position].index; }
  std::span<const SampleLength> lengths() const { return lengths_; }

 private:
  struct Card {
    int64_t index = 0;
    int64_t position = 0;  ///< In the sampler's order.
    SampleLength length;
    int64_t work = 0;
    size_t hand = 0;
  };

  struct Hand {
    int64_t room = 0;
    int64_t work = 0;
  };

  /// Sorts `cards` into `hands_`, whose rooms add up to their number.
  void balance(std::span<Card> cards);
  bool relieve_heaviest_hand(std::span<Card> cards);

  Sampler sampler_;
  LengthAt length_at_;
  std::optional<Dealing> dealing_;
  std::vector<Card> cards_;
  std::vector<Hand> hands_;
  std::vector<SampleLength> lengths_;
};

}  // namespace lockstep
