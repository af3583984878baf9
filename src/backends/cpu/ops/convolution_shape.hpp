#pragma once

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/conv2d.hpp"

namespace lockstep::cpu {

/// A row-major weight as a matrix of windows, with a row for each channel that is summed over.
struct WeightSteps {
  int64_t offset(int64_t row, int64_t column) const { return ((row * row_step) + (column * column_step)) * taps; }

  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  int64_t taps;
};

/// A convolution with its input's and its output's shape.
struct ConvolutionShape {
  int64_t taps() const { return convolution.window.size[0] * convolution.window.size[1]; }
  WeightSteps forward_steps() const {
    return {.rows = x[1], .columns = y[1], .row_step = 1, .column_step = x[1], .taps = taps()};
  }
  WeightSteps backward_steps() const {
    return {.rows = y[1], .columns = x[1], .row_step = x[1], .column_step = 1, .taps = taps()};
  }

  ops::Convolution convolution;
  Shape x;
  Shape y;
};

/// For any of the three ops. Its inputs' precisions are those that the kernel will get.
struct ConvolutionRequest : KernelRequest {
  ConvolutionShape shape;
};

}  // namespace lockstep::cpu
