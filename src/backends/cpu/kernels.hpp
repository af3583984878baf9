#pragma once

#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

Kernel prepare_attention(const KernelRequest& request);
Kernel prepare_attention_gradient(const KernelRequest& request);
Kernel prepare_cached_attention(const KernelRequest& request);
Kernel prepare_bias_gradient(const KernelRequest& request);
bool convolution_takes_epilogue(const KernelRequest& request);
Kernel prepare_conv2d(const KernelRequest& request);
Kernel prepare_conv2d_input_gradient(const KernelRequest& request);
Kernel prepare_conv2d_weight_gradient(const KernelRequest& request);
Kernel prepare_decide(const KernelRequest& request);
Kernel prepare_dropout(const KernelRequest& request);
Kernel prepare_id_columns(const KernelRequest& request);
Kernel prepare_edge_scores(const KernelRequest& request);
Kernel prepare_edge_scores_gradient(const KernelRequest& request);
Kernel prepare_embedding(const KernelRequest& request);
Kernel prepare_embedding_gradient(const KernelRequest& request);
Kernel prepare_position_embedding(const KernelRequest& request);
Kernel prepare_position_embedding_gradient(const KernelRequest& request);
Kernel prepare_add_fixed_point(const KernelRequest& request);
Kernel prepare_from_fixed_point(const KernelRequest& request);
Kernel prepare_layer_norm(const KernelRequest& request);
Kernel prepare_layer_norm_gradient(const KernelRequest& request);
Kernel prepare_linear(const KernelRequest& request);
Kernel prepare_linear_input_gradient(const KernelRequest& request);
Kernel prepare_linear_weight_gradient(const KernelRequest& request);
Kernel prepare_cross_entropy(const KernelRequest& request);
Kernel prepare_bce_with_logits(const KernelRequest& request);
Kernel prepare_negative_sampling(const KernelRequest& request);
Kernel prepare_squared_error(const KernelRequest& request);
Kernel prepare_pointwise(const KernelRequest& request);
Kernel prepare_normalize(const KernelRequest& request);
Kernel prepare_max_pool2d(const KernelRequest& request);
Kernel prepare_max_pool2d_gradient(const KernelRequest& request);
Kernel prepare_avg_pool2d(const KernelRequest& request);
Kernel prepare_avg_pool2d_gradient(const KernelRequest& request);
Kernel prepare_batch_norm(const KernelRequest& request);
Kernel prepare_batch_norm_gradient(const KernelRequest& request);
Kernel prepare_batch_norm_inference(const KernelRequest& request);
Kernel prepare_batch_norm_inference_gradient(const KernelRequest& request);
Kernel prepare_concat(const KernelRequest& request);
Kernel prepare_concat_gradient(const KernelRequest& request);
Kernel prepare_reorder(const KernelRequest& request);
Kernel prepare_add_to_tally(const KernelRequest& request);
Kernel prepare_check_finite(const KernelRequest& request);
Kernel prepare_sum_squares(const KernelRequest& request);
Kernel prepare_unit_statistics(const KernelRequest& request);
Kernel prepare_update(const KernelRequest& request);
Kernel prepare_move_averages(const KernelRequest& request);
Kernel prepare_scatter_rows(const KernelRequest& request);

}  // namespace lockstep::cpu
