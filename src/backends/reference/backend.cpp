#include "lockstep/backends/reference/backend.hpp"

#include <algorithm>
#include <array>

#include "lockstep/device/host_backend.hpp"
#include "lockstep/device/kernel_table.hpp"
#include "lockstep/device/widened_inputs.hpp"

namespace lockstep::reference {
namespace {

using Prepare = Kernel(const KernelRequest&);

struct Entry {
  std::string_view op;
  Prepare* prepare;
  size_t factors = 0;  ///< So many of its first inputs are taken in the back end's precision.
};

}  // namespace

constexpr std::array kernels{
    Entry{LOCKSTEP_KERNEL(elementwise)},
    Entry{LOCKSTEP_KERNEL(reduce)},
    Entry{LOCKSTEP_KERNEL(matmul), 2},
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
    Entry{LOCKSTEP_KERNEL(attention), 1},
    Entry{LOCKSTEP_KERNEL(attention_gradient), 2},
    Entry{LOCKSTEP_KERNEL(cached_attention)},
    Entry{LOCKSTEP_KERNEL(bias_gradient)},
    Entry{LOCKSTEP_KERNEL(conv2d), 2},
    Entry{LOCKSTEP_KERNEL(conv2d_input_gradient), 2},
    Entry{LOCKSTEP_KERNEL(conv2d_weight_gradient), 2},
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
    Entry{LOCKSTEP_KERNEL(layer_norm_gradient)},
    Entry{LOCKSTEP_KERNEL(linear), 2},
    Entry{LOCKSTEP_KERNEL(linear_input_gradient), 2},
    Entry{LOCKSTEP_KERNEL(linear_weight_gradient), 2},
    Entry{LOCKSTEP_KERNEL(cross_entropy)},
    Entry{LOCKSTEP_KERNEL(bce_with_logits)},
    Entry{LOCKSTEP_KERNEL(negative_sampling)},
    Entry{LOCKSTEP_KERNEL(squared_error)},
    Entry{LOCKSTEP_KERNEL(pointwise)},
    Entry{LOCKSTEP_KERNEL(normalize)},
    Entry{LOCKSTEP_KERNEL(max_pool2d)},
    Entry{LOCKSTEP_KERNEL(max_pool2d_gradient)},
    Entry{LOCKSTEP_KERNEL(avg_pool2d)},
    Entry{LOCKSTEP_KERNEL(avg_pool2d_gradient)},
    Entry{LOCKSTEP_KERNEL(batch_norm)},
    Entry{LOCKSTEP_KERNEL(batch_norm_gradient)},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference)},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference_gradient)},
    Entry{LOCKSTEP_KERNEL(concat)},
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

class ReferenceBackend final : public HostBackend {
 public:
  explicit ReferenceBackend(Precision precision) : precision_(precision) {}

  Precision precision() const override { return precision_; }
  std::string name() const override { return "reference"; }
  std::string description() const override { return "reference (plain loops, 1 thread)"; }

  bool has_kernel(const KernelRequest& request) const override {
    return std::ranges::find(kernels, request.op->kind(), &Entry::op) != kernels.end();
  }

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
