#pragma once

// In all of these, x is [n, channels, ...], with one to three further axes and a `Sliding` for each. All convolutions
// run on the kernels of `Conv2d` and its gradients.

#include <optional>
#include <span>

#include "lockstep/ops/nn/sliding.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// The weight is [out, in / groups, ...].
Tensor convolution(Tensor x, Tensor weight, std::optional<Tensor> bias, std::span<const Sliding> axes, int64_t groups);

/// The weight is [in, out / groups, ...]. `output_padding` lengthens each axis of the result at its end.
Tensor transposed_convolution(Tensor x, Tensor weight, std::optional<Tensor> bias, std::span<const Sliding> axes,
                              int64_t groups, std::span<const int64_t> output_padding);

/// `torch.nn.functional.unfold`: each window as a column, [n, channels · taps, positions].
Tensor im2col(Tensor x, std::span<const Sliding> axes);

/// `torch.nn.functional.fold`: adds each column to its window in [n, channels, `sizes`...].
Tensor col2im(Tensor columns, const Shape& sizes, std::span<const Sliding> axes);

}  // namespace lockstep::ops
