#pragma once

#include <span>
#include <vector>

#include "data/augment/geometry.hpp"

namespace lockstep {

enum class Interpolation { bilinear, bicubic };

/// Resampling along one axis, with Pillow's weights: the filter widens when an image shrinks, which antialiases it.
class AxisFilter {
 public:
  /// What one output pixel is a weighted sum of.
  struct Taps {
    int64_t first = 0;  ///< Counted from the start of `used()`.
    std::span<const double> weights;
  };

  AxisFilter(const AxisView& view, Interpolation interpolation);

  int64_t outputs() const { return std::ssize(sources_); }
  /// The image's pixels that any output needs.
  Interval used() const { return {sources_.front().first, sources_.back().end() - sources_.front().first}; }
  Taps taps(int64_t output) const;

 private:
  int64_t most_taps_;
  std::vector<Interval> sources_;
  std::vector<double> weights_;  ///< A row of `most_taps_` for each output.
};

}  // namespace lockstep
