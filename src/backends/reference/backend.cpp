#include "lockstep/backends/reference/backend.hpp"

#include <algorithm>
#include <array>

#include "backends/reference/kernels.hpp"
#include "lockstep/device/host_backend.hpp"
#include "lockstep/device/widened_inputs.hpp"

namespace lockstep::reference {
namespace {

struct Entry {
  std::string_view op;
  Kernel (*prepare)(const KernelRequest&);
  size_t factors = 0;  ///< So many of its first inputs are taken in the back end's precision.
};

constexpr std::array kernels{
    Entry{"attention", prepare_attention, 1},
    Entry{"attention_gradient", prepare_attention_gradient, 2},
    Entry{"cached_attention", prepare_cached_attention},
    Entry{"bias_gradient", prepare_bias_gradient},
    Entry{"conv2d", prepare_conv2d, 2},
    Entry{"conv2d_input_gradient", prepare_conv2d_input_gradient, 2},
    Entry{"conv2d_weight_gradient", prepare_conv2d_weight_gradient, 2},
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
    Entry{"layer_norm_gradient", prepare_layer_norm_gradient},
    Entry{"linear", prepare_linear, 2},
    Entry{"linear_input_gradient", prepare_linear_input_gradient, 2},
    Entry{"linear_weight_gradient", prepare_linear_weight_gradient, 2},
    Entry{"cross_entropy", prepare_cross_entropy},
    Entry{"bce_with_logits", prepare_bce_with_logits},
    Entry{"negative_sampling", prepare_negative_sampling},
    Entry{"squared_error", prepare_squared_error},
    Entry{"pointwise", prepare_pointwise},
    Entry{"normalize", prepare_normalize},
    Entry{"max_pool2d", prepare_max_pool2d},
    Entry{"max_pool2d_gradient", prepare_max_pool2d_gradient},
    Entry{"avg_pool2d", prepare_avg_pool2d},
    Entry{"avg_pool2d_gradient", prepare_avg_pool2d_gradient},
    Entry{"batch_norm", prepare_batch_norm},
    Entry{"batch_norm_gradient", prepare_batch_norm_gradient},
    Entry{"batch_norm_inference", prepare_batch_norm_inference},
    Entry{"batch_norm_inference_gradient", prepare_batch_norm_inference_gradient},
    Entry{"concat", prepare_concat},
    Entry{"concat_gradient", prepare_concat_gradient},
    Entry{"reorder", prepare_reorder},
    Entry{"add_to_tally", prepare_add_to_tally},
    Entry{"check_finite", prepare_check_finite},
    Entry{"sum_squares", prepare_sum_squares},
    Entry{"unit_statistics", prepare_unit_statistics},
    Entry{"update", prepare_update},
    Entry{"move_averages", prepare_move_averages},
    Entry{"scatter_rows", prepare_scatter_rows},
};

class ReferenceBackend final : public HostBackend {
 public:
  explicit ReferenceBackend(Precision precision) : precision_(precision) {}

  Precision precision() const override { return precision_; }
  std::string name() const override { return "reference"; }
  std::string description() const override { return "reference (plain loops, 1 thread)"; }

  Kernel prepare(const KernelRequest& request) override {
    const auto* entry = std::ranges::find(kernels, request.op->kind(), &Entry::op);
    expect(entry != kernels.end(), fmt::format("the reference back end has a kernel for {}", request.op->kind()));
    return with_widened_inputs(entry->prepare(request), request, entry->factors);
  }

 private:
  Precision precision_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(options.bf16 ? Precision::bf16 : Precision::fp32);
}

}  // namespace lockstep::reference
