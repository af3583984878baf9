#pragma once

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/libraries/cublas.hpp"

namespace lockstep::cuda {

/// For a request whose inputs are a, b, any bias and any addend. `problem` has its shape, and the coarsest precision
/// that its result may have.
Kernel matmul_kernel(MatmulProblem problem, const KernelRequest& request, const Context& context);

}  // namespace lockstep::cuda
