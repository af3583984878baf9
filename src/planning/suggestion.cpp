#include "planning/suggestion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace lockstep {
namespace {

// The valley's floor is where the loss has made this much of its fall.
constexpr double fraction_of_fall = 0.9;
// A rate that is borne for a few steps on the way up is too much for a whole run.
constexpr double margin = 3;
// Data that is soon learnt by heart has a floor so wide that its middle says little.
constexpr double most_above_floors_start = 2;
constexpr double margin_without_a_fall = 10;

// The first rates are too low to change anything, so their steps measure the first weights.
Curve opening(const Curve& losses) {
  return {losses.begin(),
          losses.begin() + static_cast<ptrdiff_t>(std::clamp(losses.size() / 8, least_losses, size_t{20}))};
}

// The median of the distances from the median, scaled to be a standard deviation.
double noise_of(Curve losses) {
  const double middle = median_of(losses);
  for (Point& point : losses) point.y = std::abs(point.y - middle);
  return 1.48 * median_of(std::move(losses));
}

double to_two_digits(double rate) { return std::strtod(fmt::format("{:.2g}", rate).c_str(), nullptr); }

}  // namespace

bool has_blown_up(const Curve& losses) {
  if (losses.size() < 2 * least_losses) return false;
  const Curve first = opening(losses);
  const double start = median_of(first);
  return median_of({losses.end() - least_losses, losses.end()}) > start + std::abs(start) + (3 * noise_of(first));
}

RateSuggestion suggest_rate(const Curve& losses) {
  const Curve smoothed = smooth(losses, losses.size());
  const double start = median_of(opening(losses));
  const double noise = noise_of(opening(losses));
  const double fall = start - std::ranges::min(smoothed, {}, &Point::y).y;
  if (fall > std::max(std::min(2 * noise, 0.5 * std::abs(start)), 0.02 * std::abs(start))) {
    const auto on_floor = [&](const Point& point) { return start - point.y >= fraction_of_fall * fall; };
    // The floor's middle moves far less from seed to seed than its lowest point does.
    const double first = std::ranges::find_if(smoothed, on_floor)->x;
    const double last = std::find_if(smoothed.rbegin(), smoothed.rend(), on_floor)->x;
    const double rate = std::min(std::sqrt(first * last) / margin, most_above_floors_start * first);
    return {.lr = to_two_digits(rate), .loss_fell = true};
  }
  const auto harmed = [&](const Point& point) { return point.y > start + std::max(3 * noise, 0.05 * std::abs(start)); };
  const double harmful = std::find_if(smoothed.begin() + least_losses - 1, smoothed.end() - 1, harmed)->x;
  return {.lr = to_two_digits(harmful / margin_without_a_fall)};
}

Curve as_plotted(const Curve& losses) {
  const double start = median_of(opening(losses));
  const double ceiling = start + (0.3 * std::abs(start));
  Curve curve = smooth(losses, losses.size());
  for (Point& point : curve) point.y = std::min(point.y, ceiling);
  return curve;
}

}  // namespace lockstep
