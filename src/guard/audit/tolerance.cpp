#include "guard/audit/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace guard {
namespace {

/// What a difference may come to: the sum of these.
struct Rounding {
  double of_tensor = 0;
  double of_all = 0;      ///< For a gradient that is 0 but for rounding, such as that of a bias before a batch norm.
  double per_target = 0;  ///< For a loss near 0, where one softmax rounds a probability to 1 and another does not.
  double of_noise = 0;    ///< Of how far the trials move the tensor.
};

// Like ranks are held to equal bits only once they have given them, since a library may go by the sizes of caches.
Rounding rounding_of(const AuditFacts& facts) {
  if (facts.exact) return {};
  if (facts.narrow) return {.of_tensor = 2e-2, .of_all = 1e-4, .per_target = facts.alike ? 0 : 1e-4, .of_noise = 2};
  if (facts.alike) return {.of_tensor = 1e-4, .of_all = 1e-6, .of_noise = 0.5};
  return {.of_tensor = 5e-3, .of_all = 1e-6, .per_target = 1e-4, .of_noise = 2};
}

double norm_of_all(const AuditFacts& facts, const GradientSketch& result, bool statistics) {
  double all = 0;
  for (size_t tensor = 0; tensor < facts.tensors.size(); ++tensor) {
    if (facts.tensors[tensor].is_statistic == statistics) all = std::hypot(all, norm(result.tensors[tensor]));
  }
  return all;
}

// A model that has blown up overflows in one algorithm and not in another.
bool has_blown_up(double all, double targets) { return !std::isfinite(all) || all > 1e8 * targets; }

}  // namespace

std::vector<double> excess_over_rounding(const AuditFacts& facts, const GradientSketch& a, const GradientSketch& b,
                                         std::span<const double> noise) {
  std::vector<double> excess(facts.tensors.size());
  const double all_of_a = norm_of_all(facts, a, false);
  const double all_of_b = norm_of_all(facts, b, false);
  if (!facts.alike && has_blown_up(all_of_a, a.targets) && has_blown_up(all_of_b, b.targets)) return excess;

  // Always the smaller of the two, so that a huge fault does not excuse itself.
  const auto smaller = [](double one, double other) { return std::fmax(std::fmin(one, other), 0); };
  const double gradients = smaller(all_of_a, all_of_b);
  const double statistics = smaller(norm_of_all(facts, a, true), norm_of_all(facts, b, true));
  const Rounding rounding = rounding_of(facts);
  constexpr double near_underflow = 1e-30;
  for (size_t tensor = 0; tensor < excess.size(); ++tensor) {
    const double one = norm(a.tensors[tensor]);
    const double other = norm(b.tensors[tensor]);
    if (!std::isfinite(one) || !std::isfinite(other)) {
      if (std::isfinite(one) || std::isfinite(other)) excess[tensor] = std::numeric_limits<double>::infinity();
      continue;
    }
    const double explained = (rounding.of_tensor * smaller(one, other)) +
                             (rounding.of_all * (facts.tensors[tensor].is_statistic ? statistics : gradients)) +
                             (rounding.per_target * smaller(a.targets, b.targets)) +
                             (noise.empty() ? 0 : rounding.of_noise * noise[tensor]) + near_underflow;
    excess[tensor] = distance(a.tensors[tensor], b.tensors[tensor]) / explained;
  }
  return excess;
}

std::vector<double> noise_in(const AuditTrials& trials) {
  std::vector<double> noise(trials.front().first.tensors.size());
  for (size_t trial = 2; trial < trials.size(); ++trial) {
    for (size_t tensor = 0; tensor < noise.size(); ++tensor) {
      const double moved = distance(trials[trial].first.tensors[tensor], trials[trial - 1].first.tensors[tensor]);
      if (std::isfinite(moved)) noise[tensor] = std::max(noise[tensor], moved);
    }
  }
  return noise;
}

std::vector<size_t> tensors_beyond_rounding(std::span<const double> excess) {
  std::vector<size_t> tensors;
  for (size_t tensor = 0; tensor < excess.size(); ++tensor) {
    if (excess[tensor] > 1) tensors.push_back(tensor);
  }
  return tensors;
}

}  // namespace guard

int jittered_bits(const AuditFacts& facts) {
  if (!facts.narrow) return 8;
  return facts.alike ? 10 : 16;
}

bool gradients_agree(const AuditFacts& facts, std::span<const GradientSketch> by_rank) {
  return std::ranges::all_of(by_rank, [&](const GradientSketch& one) {
    return guard::tensors_beyond_rounding(guard::excess_over_rounding(facts, by_rank.front(), one)).empty();
  });
}

}  // namespace lockstep
