#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::guard {

/// Standard errors: chance exceeds this in under 1% of trials.
inline constexpr double noise_widths = 2.5;

/// The losses of some steps.
struct Moments {
  int64_t count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) { *this += {.count = 1, .sum = value, .squares = value * value}; }
  Moments& operator+=(const Moments& other);
  /// 0 if there are none.
  double mean() const;
  /// Of one step's loss about the mean.
  double deviation() const;
  /// How low the true mean may be, given the noise between batches. A few hard batches can make up most of a mean.
  double lowest_mean() const;
};

/// `ratio` times a positive loss, and as much above a negative one.
double scaled_up(double loss, double ratio);

/// Whether `later` is lower by more than the noise between batches explains, and by enough to matter.
bool has_fallen(const Moments& earlier, const Moments& later, double widths = noise_widths);

/// The loss of a whole run in a few dozen bins, which widen as it grows.
struct LossCurve {
  int64_t width = 1;
  std::vector<Moments> bins;

  void add(int64_t step, double loss);
  /// The bins that hold any of the steps from `first` to `last`.
  Moments between(int64_t first, int64_t last) const;
  /// Whether the run began above `later` by more than noise explains, however little that is. `opening` is the loss on
  /// the initial weights.
  bool began_above(const Moments& later, double opening) const;
};

}  // namespace lockstep::guard
