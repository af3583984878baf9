#include "backends/cuda/kernels.hpp"

#include <algorithm>
#include <array>

#include "lockstep/device/kernel_table.hpp"

namespace lockstep::cuda {
namespace {

bool never(const KernelRequest& /*request*/) { return false; }
bool any_chain(const KernelRequest& /*request*/) { return true; }
// The bias takes a pass of its own, which the chain then shares.
bool any_chain_after_bias(const KernelRequest& request) { return request.op_inputs() > 2; }
// cuBLASLt has activations too, but does not promise that they pass a NaN on.
bool one_addend(const KernelRequest& request) { return request.epilogue == std::vector{ops::PointwiseFunction::add}; }

using Prepare = Kernel(const KernelRequest&, Context&);
using Predicate = bool(const KernelRequest&);

struct Entry {
  std::string_view op;
  Prepare* prepare;
  Predicate* takes_epilogue = never;
  Predicate* sums_rows = never;
};

}  // namespace

constexpr std::array kernels{
    // The primitives.
    Entry{LOCKSTEP_KERNEL(elementwise)},
    Entry{LOCKSTEP_KERNEL(reduce)},
    Entry{LOCKSTEP_KERNEL(matmul)},
    Entry{LOCKSTEP_KERNEL(permute)},
    Entry{LOCKSTEP_KERNEL(slice)},
    Entry{LOCKSTEP_KERNEL(pad)},
    Entry{LOCKSTEP_KERNEL(gather)},
    Entry{LOCKSTEP_KERNEL(scatter_add)},
    Entry{LOCKSTEP_KERNEL(softmax)},
    Entry{LOCKSTEP_KERNEL(cumsum)},
    Entry{LOCKSTEP_KERNEL(argsort)},
    Entry{LOCKSTEP_KERNEL(constant)},
    Entry{LOCKSTEP_KERNEL(uniform)},
    // Fused ops.
    Entry{LOCKSTEP_KERNEL(attention)},
    Entry{LOCKSTEP_KERNEL(attention_gradient)},
    Entry{LOCKSTEP_KERNEL(cached_attention)},
    Entry{LOCKSTEP_KERNEL(batch_norm), any_chain},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference), any_chain},
    Entry{LOCKSTEP_KERNEL(batch_norm_gradient)},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference_gradient)},
    Entry{LOCKSTEP_KERNEL(bias_gradient)},
    Entry{LOCKSTEP_KERNEL(concat)},
    Entry{LOCKSTEP_KERNEL(conv2d), any_chain_after_bias},
    Entry{LOCKSTEP_KERNEL(conv2d_input_gradient)},
    Entry{LOCKSTEP_KERNEL(conv2d_weight_gradient)},
    Entry{LOCKSTEP_KERNEL(decide)},
    Entry{LOCKSTEP_KERNEL(decide_descents)},
    Entry{LOCKSTEP_KERNEL(dropout)},
    Entry{LOCKSTEP_KERNEL(edge_scores)},
    Entry{LOCKSTEP_KERNEL(edge_scores_gradient)},
    Entry{LOCKSTEP_KERNEL(embedding)},
    Entry{LOCKSTEP_KERNEL(embedding_gradient)},
    Entry{LOCKSTEP_KERNEL(position_embedding)},
    Entry{LOCKSTEP_KERNEL(position_embedding_gradient)},
    Entry{LOCKSTEP_KERNEL(add_fixed_point)},
    Entry{LOCKSTEP_KERNEL(from_fixed_point)},
    Entry{LOCKSTEP_KERNEL(layer_norm)},
    Entry{LOCKSTEP_KERNEL(layer_norm_gradient), LOCKSTEP_EXTERN(Predicate, layer_norm_gradient_fuses),
          LOCKSTEP_EXTERN(Predicate, layer_norm_gradient_fuses)},
    Entry{LOCKSTEP_KERNEL(rms_norm)},
    Entry{LOCKSTEP_KERNEL(rms_norm_gradient), one_addend},
    Entry{LOCKSTEP_KERNEL(rotary)},
    Entry{LOCKSTEP_KERNEL(swiglu)},
    Entry{LOCKSTEP_KERNEL(swiglu_gradient)},
    Entry{LOCKSTEP_KERNEL(linear), one_addend},
    Entry{LOCKSTEP_KERNEL(linear_input_gradient), one_addend},
    Entry{LOCKSTEP_KERNEL(linear_weight_gradient), one_addend},
    Entry{LOCKSTEP_KERNEL(cross_entropy)},
    Entry{LOCKSTEP_KERNEL(squared_error)},
    Entry{LOCKSTEP_KERNEL(bce_with_logits)},
    Entry{LOCKSTEP_KERNEL(negative_sampling)},
    Entry{LOCKSTEP_KERNEL(pointwise)},
    Entry{LOCKSTEP_KERNEL(normalize)},
    Entry{LOCKSTEP_KERNEL(max_pool2d)},
    Entry{LOCKSTEP_KERNEL(max_pool2d_gradient)},
    Entry{LOCKSTEP_KERNEL(avg_pool2d)},
    Entry{LOCKSTEP_KERNEL(avg_pool2d_gradient)},
    Entry{LOCKSTEP_KERNEL(reorder)},
    Entry{LOCKSTEP_KERNEL(add_to_loss_sums)},
    Entry{LOCKSTEP_KERNEL(check_finite)},
    Entry{LOCKSTEP_KERNEL(sum_squares)},
    Entry{LOCKSTEP_KERNEL(unit_statistics)},
    Entry{LOCKSTEP_KERNEL(sgd_update)},
    Entry{LOCKSTEP_KERNEL(adam_update)},
    Entry{LOCKSTEP_KERNEL(computed_update)},
    Entry{LOCKSTEP_KERNEL(step_scalars)},
    Entry{LOCKSTEP_KERNEL(moving_average)},
    Entry{LOCKSTEP_KERNEL(update_statistics)},
    Entry{LOCKSTEP_KERNEL(scatter_rows)},
    Entry{LOCKSTEP_KERNEL(add_changes)},
};

namespace {

const Entry* find_entry(const KernelRequest& request) {
  const auto* entry = std::ranges::find(kernels, request.op->kind(), &Entry::op);
  return entry != kernels.end() ? entry : nullptr;
}

}  // namespace

bool kernel_exists(const KernelRequest& request) { return find_entry(request) != nullptr; }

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
