#include "backends/cuda/kernels.hpp"

#include <algorithm>
#include <array>

namespace lockstep::cuda {
namespace {

bool never(const KernelRequest& /*request*/) { return false; }
bool any_chain(const KernelRequest& /*request*/) { return true; }
// The bias takes a pass of its own, which the chain then shares.
bool any_chain_after_bias(const KernelRequest& request) { return request.op_inputs() > 2; }
// cuBLASLt has activations too, but does not promise that they pass a NaN on.
bool one_addend(const KernelRequest& request) { return request.epilogue == std::vector{ops::PointwiseFunction::add}; }

struct Entry {
  std::string_view op;
  Kernel (*prepare)(const KernelRequest&, Context&);
  bool (*takes_epilogue)(const KernelRequest&) = never;
  bool (*sums_rows)(const KernelRequest&) = never;
};

constexpr std::array kernels{
    Entry{"attention", prepare_attention},
    Entry{"attention_gradient", prepare_attention_gradient},
    Entry{"cached_attention", prepare_cached_attention},
    Entry{"batch_norm", prepare_batch_norm, any_chain},
    Entry{"batch_norm_inference", prepare_batch_norm_inference, any_chain},
    Entry{"batch_norm_gradient", prepare_batch_norm_gradient},
    Entry{"batch_norm_inference_gradient", prepare_batch_norm_inference_gradient},
    Entry{"bias_gradient", prepare_bias_gradient},
    Entry{"concat", prepare_concat},
    Entry{"concat_gradient", prepare_concat_gradient},
    Entry{"conv2d", prepare_conv2d, any_chain_after_bias},
    Entry{"conv2d_input_gradient", prepare_conv2d_input_gradient},
    Entry{"conv2d_weight_gradient", prepare_conv2d_weight_gradient},
    Entry{"decide", prepare_decide},
    Entry{"dropout", prepare_dropout},
    Entry{"id_columns", prepare_id_columns},
    Entry{"edge_scores", prepare_edge_scores},
    Entry{"edge_scores_gradient", prepare_edge_scores_gradient},
    Entry{"embedding", prepare_embedding},
    Entry{"embedding_gradient", prepare_embedding_gradient},
    Entry{"position_embedding", prepare_position_embedding},
    Entry{"position_embedding_gradient", prepare_position_embedding_gradient},
    Entry{"add_fixed_point", prepare_add_fixed_point},
    Entry{"from_fixed_point", prepare_from_fixed_point},
    Entry{"layer_norm", prepare_layer_norm},
    Entry{"layer_norm_gradient", prepare_layer_norm_gradient, layer_norm_gradient_fuses, layer_norm_gradient_fuses},
    Entry{"linear", prepare_linear, one_addend},
    Entry{"linear_input_gradient", prepare_linear_input_gradient, one_addend},
    Entry{"linear_weight_gradient", prepare_linear_weight_gradient, one_addend},
    Entry{"cross_entropy", prepare_cross_entropy},
    Entry{"squared_error", prepare_squared_error},
    Entry{"bce_with_logits", prepare_bce_with_logits},
    Entry{"negative_sampling", prepare_negative_sampling},
    Entry{"pointwise", prepare_pointwise},
    Entry{"normalize", prepare_normalize},
    Entry{"max_pool2d", prepare_max_pool2d},
    Entry{"max_pool2d_gradient", prepare_max_pool2d_gradient},
    Entry{"avg_pool2d", prepare_avg_pool2d},
    Entry{"avg_pool2d_gradient", prepare_avg_pool2d_gradient},
    Entry{"reorder", prepare_reorder},
    Entry{"add_to_tally", prepare_add_to_tally},
    Entry{"check_finite", prepare_check_finite},
    Entry{"sum_squares", prepare_sum_squares},
    Entry{"unit_statistics", prepare_unit_statistics},
    Entry{"update", prepare_update},
    Entry{"move_averages", prepare_move_averages},
    Entry{"scatter_rows", prepare_scatter_rows},
};

const Entry* find_entry(const KernelRequest& request) {
  const auto* entry = std::ranges::find(kernels, request.op->kind(), &Entry::op);
  return entry != kernels.end() ? entry : nullptr;
}

}  // namespace

bool kernel_takes_epilogue(const KernelRequest& request) {
  const Entry* entry = find_entry(request);
  return entry != nullptr && entry->takes_epilogue(request);
}

bool kernel_sums_rows(const KernelRequest& request) {
  const Entry* entry = find_entry(request);
  return entry != nullptr && entry->sums_rows(request);
}

Kernel prepare_kernel(const KernelRequest& request, Context& context) {
  const Entry* entry = find_entry(request);
  expect(entry != nullptr, fmt::format("the CUDA back end has a kernel for {}", request.op->kind()));
  return entry->prepare(request, context);
}

}  // namespace lockstep::cuda
