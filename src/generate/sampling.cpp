#include "generate/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/core/finite.hpp"

namespace lockstep {

int32_t draw_token(std::span<const float> scores, const Sampling& sampling, double uniform) {
  if (!all_finite(scores)) {
    refuse("the model's scores for the next token are not finite\n  Try --best, or an earlier checkpoint's folder.");
  }
  const auto likeliest = std::ranges::max_element(scores);
  if (sampling.temperature == 0) return static_cast<int32_t>(likeliest - scores.begin());

  std::vector<int32_t> ids(scores.size());
  std::iota(ids.begin(), ids.end(), 0);
  if (sampling.top_k && *sampling.top_k < std::ssize(ids)) {
    std::ranges::partial_sort(ids, ids.begin() + *sampling.top_k, [&](int32_t a, int32_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
    });
    ids.resize(*sampling.top_k);
  }
  std::vector<double> sums;
  sums.reserve(ids.size());
  for (const int32_t id : ids) {
    const double weight = std::exp((static_cast<double>(scores[id]) - *likeliest) / sampling.temperature);
    sums.push_back(weight + (sums.empty() ? 0 : sums.back()));
  }
  return ids[std::upper_bound(sums.begin(), sums.end() - 1, uniform * sums.back()) - sums.begin()];
}

}  // namespace lockstep
