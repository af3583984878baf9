#pragma once

#include "backends/cpu/ops/convolution_shape.hpp"

namespace lockstep::cpu {

/// Kernels for the three ops with groups, on channels-last images that all have the precision of input 0. The weight
/// and its gradient are fp32.
Kernel onednn_forward(const ConvolutionRequest& request);
Kernel onednn_input_gradient(const ConvolutionRequest& request);
Kernel onednn_weight_gradient(const ConvolutionRequest& request);

}  // namespace lockstep::cpu
