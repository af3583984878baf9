#include "data/augment/filter.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

double triangle(double distance) { return std::max(1 - distance, 0.0); }

/// Keys's cubic, with a = -1/2.
double cubic(double distance) {
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  return distance < 2 ? (((((distance - 5) * distance) + 8) * distance) - 4) * -0.5 : 0;
}

}  // namespace

AxisFilter::AxisFilter(const AxisView& view, Interpolation interpolation) {
  const bool bicubic = interpolation == Interpolation::bicubic;
  const double step = static_cast<double>(view.crop.length) / static_cast<double>(view.resized);
  const double widening = std::max(step, 1.0);
  const double reach = (bicubic ? 2 : 1) * widening;
  most_taps_ = (2 * static_cast<int64_t>(std::ceil(reach))) + 1;
  sources_.reserve(view.kept.length);
  weights_.resize(view.kept.length * most_taps_);

  for (int64_t output = 0; output < view.kept.length; ++output) {
    const double centre = (static_cast<double>(view.kept.first + output) + 0.5) * step;
    const auto edge = [&](double place) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(place + 0.5)), 0, view.crop.length);
    };
    const int64_t first = edge(centre - reach);
    const std::span weights = std::span(weights_).subspan(output * most_taps_, edge(centre + reach) - first);
    double total = 0;
    for (int64_t tap = 0; tap < std::ssize(weights); ++tap) {
      const double distance = std::abs((static_cast<double>(first + tap) - centre + 0.5) * (1 / widening));
      total += weights[tap] = bicubic ? cubic(distance) : triangle(distance);
    }
    for (double& weight : weights) weight /= total;
    sources_.push_back({view.crop.first + first, std::ssize(weights)});
  }
}

AxisFilter::Taps AxisFilter::taps(int64_t output) const {
  const Interval source = sources_[output];
  return {.first = source.first - sources_.front().first,
          .weights = std::span(weights_).subspan(output * most_taps_, source.length)};
}

}  // namespace lockstep
