#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace lockstep {

/// Pearson's. 0 if either is constant or not finite.
inline double correlation(std::span<const double> xs, std::span<const double> ys) {
  const auto count = static_cast<double>(xs.size());
  const double x_mean = std::accumulate(xs.begin(), xs.end(), 0.0) / count;
  const double y_mean = std::accumulate(ys.begin(), ys.end(), 0.0) / count;
  double xx = 0;
  double xy = 0;
  double yy = 0;
  bool x_varies = false;
  bool y_varies = false;
  for (size_t i = 0; i < xs.size(); ++i) {
    xx += (xs[i] - x_mean) * (xs[i] - x_mean);
    xy += (xs[i] - x_mean) * (ys[i] - y_mean);
    yy += (ys[i] - y_mean) * (ys[i] - y_mean);
    x_varies = x_varies || xs[i] != xs.front();
    y_varies = y_varies || ys[i] != ys.front();
  }
  const double result = xy / std::sqrt(xx) / std::sqrt(yy);
  return x_varies && y_varies && std::isfinite(result) ? result : 0;
}

/// For Spearman's correlation. Equal values share a rank.
inline std::vector<double> ranks_of(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto equal = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>((equal.begin() - sorted.begin()) + (equal.end() - sorted.begin())));
  }
  return ranks;
}

}  // namespace lockstep
