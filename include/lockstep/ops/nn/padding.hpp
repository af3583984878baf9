#pragma once

// `torch.nn.functional.pad`, one axis at a time. A negative amount crops.

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

Tensor pad_constant(Tensor x, int dim, int64_t before, int64_t after, double value);
Tensor pad_reflect(Tensor x, int dim, int64_t before, int64_t after);
Tensor pad_replicate(Tensor x, int dim, int64_t before, int64_t after);
Tensor pad_circular(Tensor x, int dim, int64_t before, int64_t after);

}  // namespace lockstep::ops
