#pragma once

#include "backends/cuda/libraries/cudnn_plans.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

class Cublas;

/// What the kernels of one back end share.
struct Context {
  bool tf32 = false;
  const Cublas* cublas = nullptr;
  CudnnPlans cudnn;

  /// Under bf16, TF32 serves where a library has nothing in bf16.
  bool allows_tf32(const KernelRequest& request) const { return tf32 || request.precision == Precision::bf16; }
  /// cuDNN's tensor-core kernels are written for channels-last, and its plain fp32 ones for row-major.
  Layout convolution_layout(const KernelRequest& request) const {
    return allows_tf32(request) ? Layout::channels_last : Layout::row_major;
  }
};

/// Whether the op's kernel applies the request's epilogue without another pass over memory.
bool kernel_takes_epilogue(const KernelRequest& request);
/// Likewise for the sum of its result's rows.
bool kernel_sums_rows(const KernelRequest& request);

/// Calls the one of the functions below that has the op's name.
Kernel prepare_kernel(const KernelRequest& request, Context& context);

Kernel prepare_attention(const KernelRequest& request, Context& context);
Kernel prepare_attention_gradient(const KernelRequest& request, Context& context);
Kernel prepare_cached_attention(const KernelRequest& request, Context& context);
Kernel prepare_batch_norm(const KernelRequest& request, Context& context);
Kernel prepare_batch_norm_inference(const KernelRequest& request, Context& context);
Kernel prepare_batch_norm_gradient(const KernelRequest& request, Context& context);
Kernel prepare_batch_norm_inference_gradient(const KernelRequest& request, Context& context);
Kernel prepare_bias_gradient(const KernelRequest& request, Context& context);
Kernel prepare_concat(const KernelRequest& request, Context& context);
Kernel prepare_concat_gradient(const KernelRequest& request, Context& context);
Kernel prepare_conv2d(const KernelRequest& request, Context& context);
Kernel prepare_conv2d_input_gradient(const KernelRequest& request, Context& context);
Kernel prepare_conv2d_weight_gradient(const KernelRequest& request, Context& context);
Kernel prepare_decide(const KernelRequest& request, Context& context);
Kernel prepare_dropout(const KernelRequest& request, Context& context);
Kernel prepare_id_columns(const KernelRequest& request, Context& context);
Kernel prepare_edge_scores(const KernelRequest& request, Context& context);
Kernel prepare_edge_scores_gradient(const KernelRequest& request, Context& context);
Kernel prepare_embedding(const KernelRequest& request, Context& context);
Kernel prepare_embedding_gradient(const KernelRequest& request, Context& context);
Kernel prepare_position_embedding(const KernelRequest& request, Context& context);
Kernel prepare_position_embedding_gradient(const KernelRequest& request, Context& context);
Kernel prepare_add_fixed_point(const KernelRequest& request, Context& context);
Kernel prepare_from_fixed_point(const KernelRequest& request, Context& context);
Kernel prepare_layer_norm(const KernelRequest& request, Context& context);
bool layer_norm_gradient_fuses(const KernelRequest& request);
Kernel prepare_layer_norm_gradient(const KernelRequest& request, Context& context);
Kernel prepare_linear(const KernelRequest& request, Context& context);
Kernel prepare_linear_input_gradient(const KernelRequest& request, Context& context);
Kernel prepare_linear_weight_gradient(const KernelRequest& request, Context& context);
Kernel prepare_cross_entropy(const KernelRequest& request, Context& context);
Kernel prepare_squared_error(const KernelRequest& request, Context& context);
Kernel prepare_bce_with_logits(const KernelRequest& request, Context& context);
Kernel prepare_negative_sampling(const KernelRequest& request, Context& context);
Kernel prepare_pointwise(const KernelRequest& request, Context& context);
Kernel prepare_normalize(const KernelRequest& request, Context& context);
Kernel prepare_max_pool2d(const KernelRequest& request, Context& context);
Kernel prepare_max_pool2d_gradient(const KernelRequest& request, Context& context);
Kernel prepare_avg_pool2d(const KernelRequest& request, Context& context);
Kernel prepare_avg_pool2d_gradient(const KernelRequest& request, Context& context);
Kernel prepare_reorder(const KernelRequest& request, Context& context);
Kernel prepare_add_to_tally(const KernelRequest& request, Context& context);
Kernel prepare_check_finite(const KernelRequest& request, Context& context);
Kernel prepare_sum_squares(const KernelRequest& request, Context& context);
Kernel prepare_unit_statistics(const KernelRequest& request, Context& context);
Kernel prepare_update(const KernelRequest& request, Context& context);
Kernel prepare_move_averages(const KernelRequest& request, Context& context);
Kernel prepare_scatter_rows(const KernelRequest& request, Context& context);

}  // namespace lockstep::cuda
