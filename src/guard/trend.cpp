#include "guard/trend.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lockstep::guard {
namespace {

constexpr int64_t max_bins = 64;
constexpr double beginning_widths = 3;  // More than `noise_widths`, since several beginnings are tried.
constexpr double rounding = 1e-5;

double variance_of_mean(const Moments& moments) {
  const auto count = static_cast<double>(moments.count);
  return std::max((moments.squares / count) - (moments.mean() * moments.mean()), 0.0) / std::max(count - 1, 1.0);
}

}  // namespace

Moments& Moments::operator+=(const Moments& other) {
  count += other.count;
  sum += other.sum;
  squares += other.squares;
  return *this;
}

double Moments::mean() const { return count == 0 ? 0 : sum / static_cast<double>(count); }

double Moments::deviation() const {
  return count == 0 ? 0 : std::sqrt(variance_of_mean(*this) * static_cast<double>(count));
}

double Moments::lowest_mean() const {
  return count == 0 ? 0 : mean() - (noise_widths * std::sqrt(variance_of_mean(*this)));
}

double scaled_up(double loss, double ratio) { return loss * (loss < 0 ? 2 - ratio : ratio); }

bool has_fallen(const Moments& earlier, const Moments& later, double widths) {
  if (earlier.count == 0 || later.count == 0) return false;
  const double noise = std::sqrt(variance_of_mean(earlier) + variance_of_mean(later));
  return earlier.mean() - later.mean() > std::max(widths * noise, 0.005 * std::abs(earlier.mean()));
}

void LossCurve::add(int64_t step, double loss) {
  for (; step > width * max_bins; width *= 2) {
    std::vector<Moments> wider((bins.size() + 1) / 2);
    for (size_t bin = 0; bin < bins.size(); ++bin) wider[bin / 2] += bins[bin];
    bins = std::move(wider);
  }
  bins.resize(((step - 1) / width) + 1);
  bins.back().add(loss);
}

Moments LossCurve::between(int64_t first, int64_t last) const {
  Moments total;
  const int64_t end = std::min<int64_t>((last + width - 1) / width, std::ssize(bins));
  for (int64_t bin = std::max<int64_t>(first - 1, 0) / width; bin < end; ++bin) total += bins[bin];
  return total;
}

// The fall may have taken a few steps or a good part of the run, so beginnings of several lengths are tried.
bool LossCurve::began_above(const Moments& later, double opening) const {
  if (later.count == 0) return false;
  const auto is_above = [&](double mean, int64_t count) {
    const double noise =
        later.deviation() * std::sqrt((1 / static_cast<double>(count)) + (1 / static_cast<double>(later.count)));
    return mean - later.mean() > std::max(beginning_widths * noise, rounding * std::abs(mean));
  };
  for (int64_t count = 1; 2 * count <= std::ssize(bins); count *= 2) {
    const Moments beginning = between(1, count * width);
    if (beginning.count > 0 && is_above(beginning.mean(), beginning.count)) return true;
  }
  return is_above(opening, 1);
}

}  // namespace lockstep::guard
