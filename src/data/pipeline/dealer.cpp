#include "lockstep/data/dealer.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace lockstep {

PassSize room_for(std::span<const SampleLength> samples, Lengths lengths) {
  PassSize room{.samples = std::ssize(samples)};
  for (const SampleLength& sample : samples) {
    room.tokens += sample.tokens;
    room.targets += sample.targets;
    room.longest = std::max(room.longest, sample.tokens);
  }
  if (lengths == Lengths::padded) room.tokens = room.samples * room.longest;
  return room;
}

Dealer::Dealer(const Sampler& sampler, LengthAt length_at, std::optional<Dealing> dealing)
    : sampler_(sampler),
      length_at_(std::move(length_at)),
      dealing_(dealing),
      cards_(sampler.batch_size(1)),
      hands_(cards_.size()),
      lengths_(cards_.size()) {}

void Dealer::deal(int64_t step) {
  const int64_t samples = sampler_.batch_size(step);
  cards_.resize(samples);
  for (int64_t position = 0; position < samples; ++position) {
    const int64_t index = sampler_.index_at(step, position);
    const SampleLength length = length_at_(index);
    cards_[position] = {
        .index = index, .position = position, .length = length, .work = work_of(length.tokens, length.targets)};
  }
  if (dealing_) {
    const auto shard = [&](int rank) { return shard_of(samples, {.rank = rank, .ranks = dealing_->ranks}); };
    const auto busy_ranks = static_cast<int>(std::min<int64_t>(dealing_->ranks, samples));
    hands_.clear();
    for (int rank = 0; rank < busy_ranks; ++rank) hands_.push_back({.room = shard(rank).count});
    balance(cards_);
    for (int rank = 0; rank < busy_ranks; ++rank) {
      const auto [first, count] = shard(rank);
      const int64_t most = dealing_->micro_batch.value_or(count);
      hands_.clear();
      for (int64_t left = count; left > 0; left -= most) hands_.push_back({.room = std::min(left, most)});
      balance(std::span(cards_).subspan(first, count));
    }
  }
  lengths_.resize(samples);
  std::ranges::transform(cards_, lengths_.begin(), &Card::length);
}

// The longest first, each to the hand that has the least so far. Swaps then mend what the hands' fixed sizes spoil.
void Dealer::balance(std::span<Card> cards) {
  if (hands_.size() == 1 || hands_.size() == cards.size()) return;
  std::ranges::sort(cards, {}, [](const Card& card) { return std::pair(-card.work, card.position); });
  for (Card& card : cards) {
    const auto lightest = std::ranges::min_element(
        hands_, {}, [](const Hand& hand) { return std::tuple(hand.room == 0, hand.work, hand.room); });
    --lightest->room;
    lightest->work += card.work;
    card.hand = lightest - hands_.begin();
  }
  for (size_t swaps = 0; swaps < cards.size() && relieve_heaviest_hand(cards);) ++swaps;
  std::ranges::sort(cards, {}, [](const Card& card) { return std::pair(card.hand, card.position); });
}

bool Dealer::relieve_heaviest_hand(std::span<Card> cards) {
  const auto [lightest, heaviest] = std::ranges::minmax_element(hands_, {}, &Hand::work);
  if (100 * (heaviest->work - lightest->work) <= heaviest->work) return false;
  int64_t lowest_peak = heaviest->work;
  std::pair<Card*, Card*> best;
  for (Card& given : cards) {
    if (&hands_[given.hand] != &*heaviest) continue;
    for (Card& taken : cards) {
      const int64_t moved = given.work - taken.work;
      const int64_t peak = std::max(heaviest->work - moved, hands_[taken.hand].work + moved);
      if (peak >= lowest_peak) continue;
      lowest_peak = peak;
      best = {&given, &taken};
    }
  }
  const auto [given, taken] = best;
  if (given == nullptr) return false;
  hands_[given->hand].work -= given->work - taken->work;
  hands_[taken->hand].work += given->work - taken->work;
  std::swap(given->hand, taken->hand);
  return true;
}

}  // namespace lockstep
