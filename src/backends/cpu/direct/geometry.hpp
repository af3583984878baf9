#pragma once

#include <vector>

#include "backends/cpu/ops/convolution_shape.hpp"

namespace lockstep::cpu {

/// Some of a phase's terms, side by side.
struct TermRange {
  int32_t begin;
  int32_t end;
};

/// Pixels of the target that all take the same taps of the window. A forward pass has one such phase. Its gradient
/// has one for each place within a stride, and so multiplies none of the zeros between them.
struct Phase {
  /// For each pixel, in a group of samples: its offset in the padded source, and in the target.
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;
  /// Likewise: its terms without the window's rows that lie in the margin. In the gradient of a convolution without
  /// padding, those are a large part.
  std::vector<TermRange> useful;
  /// Those that ever reach the image, as indices in the window.
  std::vector<int64_t> taps;
  /// For each of those and each channel: its offset from a pixel's source.
  std::vector<int64_t> terms;
};

/// Some of a phase's pixels, which are computed while their sources are in the cache.
struct Run {
  size_t phase;
  int64_t first;
  int64_t count;
};

/// Where the terms of a convolution lie. Its samples go in groups, so that small images share a pass over the weight.
struct Geometry {
  /// From x to y, or from dy to dx. A run has up to `run_pixels`.
  static Geometry forward(const ConvolutionShape& shape, int64_t run_pixels);
  static Geometry backward(const ConvolutionShape& shape, int64_t run_pixels);

  int64_t padded_sample() const { return padded[0] * padded[1] * source[1]; }
  int64_t groups() const { return divide_up(source[0], group); }
  int64_t samples_in(int64_t index) const { return std::min(group, source[0] - (index * group)); }

  Shape source;
  Shape target;
  ops::Extent margin{};  ///< Of zeros, above the source and to its left.
  ops::Extent padded{};
  int64_t group = 1;
  std::vector<Phase> phases;
  std::vector<Run> runs;  ///< Of a whole group.
};

}  // namespace lockstep::cpu
