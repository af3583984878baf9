#pragma once

// Telling a typing error from rare data. The more values lie far out together, the likelier it is that they are real.
// So one value is an outlier if it is 100 times as far from the centre as any other, two if 1,000 times, and so on.
// Where the others trail off in a heavy tail, it takes up to 100 times more.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace lockstep {

/// The median of the first few values, which lies among the ordinary ones.
class Centre {
 public:
  static constexpr size_t enough = 15;

  void add(double value) {
    if (first_.size() < enough) first_.insert(std::ranges::upper_bound(first_, value), value);
  }
  bool is_settled() const { return first_.size() == enough; }
  double value() const { return first_.empty() ? 0 : first_[first_.size() / 2]; }

 private:
  std::vector<double> first_;
};

struct FarValue {
  int64_t id = 0;  ///< Of its sample.
  double value = 0;
  double distance = 0;  ///< From the centre.
};

/// The few samples that lie farthest from the centre.
class FarthestValues {
 public:
  void add(const FarValue& next) {
    if (next.distance > least_) keep(next);
  }

  /// The farthest first, and at most a tenth of the samples.
  std::span<const FarValue> outliers_among(int64_t samples) const {
    size_t outliers = 0;
    // Two others must differ from the centre, or there is no scale to go by.
    for (size_t count = 1; count + 2 <= farthest_.size() && 10 * static_cast<int64_t>(count) <= samples; ++count) {
      const double gap = std::pow(10.0, static_cast<double>(count - outliers + 1)) * tail_allowance(count);
      if (farthest_[count - 1].distance > gap * farthest_[count].distance) outliers = count;
    }
    return std::span(farthest_).first(outliers);
  }

  /// Whether the first `count` are near enough to be real, if something else sets their samples apart. Farther out, the
  /// whole of each sample is more likely to be garbage.
  bool may_be_explained(size_t count) const {
    return farthest_.front().distance < std::pow(10.0, static_cast<double>(4 + count)) * farthest_.at(count).distance;
  }

 private:
  static constexpr size_t most_kept = 10;

  // How the values from `first` on spread out tells how far the next may lie. Too few to tell count as a heavy tail.
  double tail_allowance(size_t first) const {
    constexpr double widest = 10;
    return std::pow(least_ > 0 ? std::min(farthest_[first].distance / least_, widest) : widest, 2);
  }

  void keep(const FarValue& next) {
    if (const auto same = std::ranges::find(farthest_, next.id, &FarValue::id); same != farthest_.end()) {
      if (same->distance >= next.distance) return;
      farthest_.erase(same);
    }
    farthest_.insert(std::ranges::upper_bound(farthest_, next.distance, std::greater(), &FarValue::distance), next);
    if (farthest_.size() > most_kept) farthest_.pop_back();
    if (farthest_.size() == most_kept) least_ = farthest_.back().distance;
  }

  std::vector<FarValue> farthest_;
  double least_ = 0;  ///< What it takes to be kept.
};

}  // namespace lockstep
