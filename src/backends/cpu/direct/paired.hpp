#pragma once

// A convolution in bf16 as a `PairProduct`, one of whose factors has a row for each window of a padded image.

#include "backends/cpu/ops/convolution_shape.hpp"

namespace lockstep::cpu {

/// Whether each of the window's taps reaches the image somewhere, which the kernels below assume.
bool uses_every_tap(const ConvolutionShape& shape);

/// Kernels for the three ops, without groups. The images are channels-last, and so are the weight and its gradient.
Kernel paired_forward(const ConvolutionRequest&);
Kernel paired_input_gradient(const ConvolutionRequest&);
Kernel paired_weight_gradient(const ConvolutionRequest&);

}  // namespace lockstep::cpu
