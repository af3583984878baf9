#pragma once

// A convolution as a matrix product whose left factor is never built: it is read from the image through two tables of
// offsets. One inner loop then serves any window, stride and dilation, in all three directions.

#include "backends/cpu/ops/convolution_shape.hpp"

namespace lockstep::cpu {

/// Kernels for the three ops, without groups, on channels-last images of either precision.
Kernel direct_forward(const ConvolutionRequest&);
Kernel direct_input_gradient(const ConvolutionRequest&);
Kernel direct_weight_gradient(const ConvolutionRequest&);

}  // namespace lockstep::cpu
