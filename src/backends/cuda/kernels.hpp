#pragma once

#include <map>
#include <memory>

#include "backends/cuda/cudnn.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

class Cublas;

/// What the kernels of one back end share.
struct Context {
  bool tf32 = false;
  const Cublas* cublas = nullptr;
  Cudnn* cudnn = nullptr;
  /// Planning is slow, and both a model's layers and its graphs (training, evaluation, diagnosis) repeat shapes.
  std::map<ConvolutionGraph, std::unique_ptr<ConvolutionPlan>> convolutions;
};

/// Calls the one of the functions below that has the op's name.
Kernel prepare_kernel(const KernelRequest& request, Context& context);

Kernel prepare_bias_gradient(const KernelRequest& request, Context& context);
Kernel prepare_conv2d(const KernelRequest& request, Context& context);
Kernel prepare_conv2d_input_gradient(const KernelRequest& request, Context& context);
Kernel prepare_conv2d_weight_gradient(const KernelRequest& request, Context& context);
Kernel prepare_decide(const KernelRequest& request, Context& context);
Kernel prepare_dropout(const KernelRequest& request, Context& context);
Kernel prepare_add_fixed_point(const KernelRequest& request, Context& context);
Kernel prepare_from_fixed_point(const KernelRequest& request, Context& context);
Kernel prepare_linear(const KernelRequest& request, Context& context);
Kernel prepare_linear_input_gradient(const KernelRequest& request, Context& context);
Kernel prepare_linear_weight_gradient(const KernelRequest& request, Context& context);
Kernel prepare_cross_entropy(const KernelRequest& request, Context& context);
Kernel prepare_squared_error(const KernelRequest& request, Context& context);
Kernel prepare_pointwise(const KernelRequest& request, Context& context);
Kernel prepare_max_pool2d(const KernelRequest& request, Context& context);
Kernel prepare_max_pool2d_gradient(const KernelRequest& request, Context& context);
Kernel prepare_reorder(const KernelRequest& request, Context& context);
Kernel prepare_add_to_tally(const KernelRequest& request, Context& context);
Kernel prepare_check_finite(const KernelRequest& request, Context& context);
Kernel prepare_sum_squares(const KernelRequest& request, Context& context);
Kernel prepare_unit_statistics(const KernelRequest& request, Context& context);
Kernel prepare_update(const KernelRequest& request, Context& context);

}  // namespace lockstep::cuda
