#pragma once

// Winograd's F(2×2, 3×3): a 2×2 tile of a 3×3 convolution takes 16 products, not 36. Its transforms only add and halve,
// so it is about as exact as a direct sum. oneDNN 3 has none for the CPU.

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/conv2d.hpp"

namespace lockstep::cpu {

/// A convolution with its input's and its output's shape.
struct ConvolutionShape {
  ops::Convolution convolution;
  Shape x;
  Shape y;
};

inline int64_t tile_count(const Shape& image) {
  return image[0] * divide_up<int64_t>(image[2], 2) * divide_up<int64_t>(image[3], 2);
}

/// Whether Winograd's method applies, and saves more than its transforms cost.
bool winograd_pays(const ConvolutionShape& shape);

/// Kernels for the three ops, on channels-last images.
Kernel winograd_forward(const ConvolutionShape&);
Kernel winograd_input_gradient(const ConvolutionShape&);
Kernel winograd_weight_gradient(const ConvolutionShape&);

}  // namespace lockstep::cpu
