#include "runtime/plan/pass_sizes.hpp"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <limits>
#include <set>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/data/dealer.hpp"

namespace lockstep {
namespace {

int64_t cost_of(const PassSize& size) { return work_of(size.tokens, size.targets); }

bool has_room(const PassSize& size, const PassSize& needed) {
  return size.samples == needed.samples && size.tokens >= needed.tokens && size.targets >= needed.targets;
}

// Tensor cores and vector units work on rows in eights.
PassSize rounded_up(PassSize size, const PassSize& largest) {
  constexpr int64_t rows = 8;
  size.tokens = round_up(size.tokens, rows);
  size.targets = largest.targets > 0 ? round_up(std::max<int64_t>(size.targets, 1), rows) : 0;
  size.longest = std::min(size.tokens, largest.longest);
  return size;
}

/// Picks among candidates, one at a time.
class SizeChoice {
 public:
  SizeChoice(std::span<const PassSize> usual, const std::set<PassSize>& candidates) : usual_(usual) {
    for (const PassSize& size : candidates) {
      Candidate& candidate = candidates_.emplace_back(Candidate{.size = size});
      for (size_t pass = 0; pass < usual.size(); ++pass) {
        if (has_room(size, usual[pass])) candidate.holds.push_back(pass);
      }
    }
  }

  /// What each of the usual passes costs with these sizes.
  std::vector<int64_t> costs_with(std::span<const PassSize> sizes) const {
    std::vector<int64_t> costs(usual_.size(), std::numeric_limits<int64_t>::max());
    for (const PassSize& size : sizes) {
      for (size_t pass = 0; pass < usual_.size(); ++pass) {
        if (has_room(size, usual_[pass])) costs[pass] = std::min(costs[pass], cost_of(size));
      }
    }
    return costs;
  }

  /// Returns false if no other size would save anything.
  bool add_best(std::vector<PassSize>& sizes) const {
    const std::vector<int64_t> costs = costs_with(sizes);
    const Candidate* best = nullptr;
    int64_t most_saved = 0;
    for (const Candidate& candidate : candidates_) {
      const int64_t cost = cost_of(candidate.size);
      int64_t saved = 0;
      for (const size_t pass : candidate.holds) saved += costs[pass] > cost ? costs[pass] - cost : 0;
      if (saved <= most_saved) continue;
      most_saved = saved;
      best = &candidate;
    }
    if (best != nullptr) sizes.push_back(best->size);
    return best != nullptr;
  }

  bool pads_little(std::span<const PassSize> sizes) const {
    int64_t needed = 0;
    int64_t computed = 0;
    for (const PassSize& pass : usual_) needed += cost_of(pass);
    for (const int64_t cost : costs_with(sizes)) computed += cost;
    return 100 * (computed - needed) <= 3 * computed;
  }

 private:
  struct Candidate {
    PassSize size;
    std::vector<size_t> holds;  ///< Which of the usual passes.
  };

  std::span<const PassSize> usual_;
  std::vector<Candidate> candidates_;
};

}  // namespace

PassSizes::PassSizes(std::span<const PassSize> largest, std::span<const PassSize> usual, size_t most) {
  for (const PassSize& size : largest) sizes_.push_back(rounded_up(size, size));
  std::set<PassSize> candidates;
  for (const PassSize& pass : usual) {
    candidates.insert(rounded_up(pass, *std::ranges::find(largest, pass.samples, &PassSize::samples)));
  }
  const SizeChoice choice(usual, candidates);
  while (sizes_.size() < most && !choice.pads_little(sizes_)) {
    if (!choice.add_best(sizes_)) break;
  }
  // Early picks knew nothing of the later ones, so each is made once more.
  for (size_t left = sizes_.size() - largest.size(); left > 0; --left) {
    sizes_.erase(sizes_.begin() + std::ssize(largest));
    choice.add_best(sizes_);
  }
  std::ranges::sort(sizes_, {}, [](const PassSize& size) { return std::pair(cost_of(size), size); });
}

PassSize PassSizes::fit(const PassSize& needed) const {
  if (sizes_.empty()) return needed;
  const auto found = std::ranges::find_if(sizes_, [&](const PassSize& size) { return has_room(size, needed); });
  expect(found != sizes_.end(), "the largest size holds any pass");
  return *found;
}

std::vector<PassSize> PassSizes::for_samples(int64_t samples) const {
  if (sizes_.empty()) return {{.samples = samples}};
  std::vector<PassSize> some;
  std::ranges::copy_if(sizes_, std::back_inserter(some), [&](const PassSize& size) { return size.samples == samples; });
  return some;
}

}  // namespace lockstep
