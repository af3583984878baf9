#pragma once

// Winograd's method: a tile of outputs takes one product at each point of a small square, which is far fewer than a
// product for each tap of each output. oneDNN 3 has none for the CPU.

#include <optional>

#include "backends/cpu/gemm/matrix.hpp"
#include "backends/cpu/ops/convolution_shape.hpp"

namespace lockstep::cpu {

/// So many tiles pay for a pass over the weight.
inline constexpr int64_t least_tiles = 32;

/// F(outputs × outputs, window × window)
struct Scheme {
  int64_t side() const { return outputs + window - 1; }
  int64_t points() const { return side() * side(); }
  int64_t tiles(const Shape& image) const {
    return image[0] * divide_up(image[2], outputs) * divide_up(image[3], outputs);
  }

  int64_t outputs;
  int64_t window;
};

/// The best one, if any applies and saves more than its transforms cost.
std::optional<Scheme> winograd_scheme(const ConvolutionShape& shape, Precision precision);

/// Kernels for the three ops, on channels-last images. The weight is fp32: in bf16, it is the points that are rounded.
Kernel winograd_forward(const ConvolutionRequest&);
Kernel winograd_input_gradient(const ConvolutionRequest&);
Kernel winograd_weight_gradient(const ConvolutionRequest&);

}  // namespace lockstep::cpu
