#include "lockstep/backends/cpu/backend.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "backends/cpu/gemm/amx.hpp"
#include "backends/cpu/onednn/onednn.hpp"
#include "backends/cpu/ops/epilogue.hpp"
#include "backends/cpu/team.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/device/host_backend.hpp"
#include "lockstep/device/kernel_table.hpp"

namespace lockstep::cpu {
namespace {

using Prepare = Kernel(const KernelRequest&);
using Predicate = bool(const KernelRequest&);

struct Entry {
  std::string_view op;
  Prepare* prepare;
  Predicate* takes_epilogue = nullptr;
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
    Entry{LOCKSTEP_KERNEL(bias_gradient)},
    Entry{LOCKSTEP_KERNEL(conv2d), LOCKSTEP_EXTERN(Predicate, convolution_takes_epilogue)},
    Entry{LOCKSTEP_KERNEL(conv2d_input_gradient), LOCKSTEP_EXTERN(Predicate, convolution_takes_epilogue)},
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
    Entry{LOCKSTEP_KERNEL(layer_norm_gradient)},
    Entry{LOCKSTEP_KERNEL(rms_norm)},
    Entry{LOCKSTEP_KERNEL(rms_norm_gradient), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(rotary)},
    Entry{LOCKSTEP_KERNEL(swiglu)},
    Entry{LOCKSTEP_KERNEL(swiglu_gradient)},
    Entry{LOCKSTEP_KERNEL(linear), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(linear_input_gradient), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(linear_weight_gradient)},
    Entry{LOCKSTEP_KERNEL(cross_entropy)},
    Entry{LOCKSTEP_KERNEL(bce_with_logits)},
    Entry{LOCKSTEP_KERNEL(negative_sampling)},
    Entry{LOCKSTEP_KERNEL(squared_error)},
    Entry{LOCKSTEP_KERNEL(pointwise)},
    Entry{LOCKSTEP_KERNEL(normalize)},
    Entry{LOCKSTEP_KERNEL(max_pool2d)},
    Entry{LOCKSTEP_KERNEL(max_pool2d_gradient), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(avg_pool2d)},
    Entry{LOCKSTEP_KERNEL(avg_pool2d_gradient), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(batch_norm), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(batch_norm_gradient), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference), Epilogue::is_possible},
    Entry{LOCKSTEP_KERNEL(batch_norm_inference_gradient), Epilogue::is_possible},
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

const Entry& entry_for(const Op& op) {
  const auto* entry = std::ranges::find(kernels, op.kind(), &Entry::op);
  expect(entry != kernels.end(), fmt::format("the CPU back end has a kernel for {}", op.kind()));
  return *entry;
}

// A small op is done before other threads would have woken, and on a busy machine they may take milliseconds.
bool is_worth_threads(const KernelRequest& request) {
  int64_t elements = 0;
  for (const TensorType& input : request.inputs) elements += input.elements();
  for (const TensorType& output : request.outputs) elements += output.elements();
  return elements >= 2 * chunk_elements;
}

// What the processor lacks. That tells most on the products, so they are the ops that name it.
std::string why_products_are_slow(const KernelRequest& request) {
  const std::string_view op = request.op->kind();
  const bool rounds = op.starts_with("linear") || op.starts_with("conv2d") || op == "matmul";
  if (!rounds && !op.starts_with("attention")) return "";
  if ((hwy::SupportedTargets() & (HWY_AVX3 | HWY_AVX2 | HWY_NEON)) == 0) return "this CPU has no AVX2";
  if (rounds && request.precision == Precision::bf16 && !has_native_bf16()) return "this CPU emulates bf16";
  return "";
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(int threads, Precision precision) : team_(std::make_shared<Team>(threads)), precision_(precision) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format("cpu ({}, {})", describe_onednn(), count_of(team_->size(), "thread"));
  }

  std::string arithmetic() const override {
    const int64_t targets = hwy::SupportedTargets();
    std::string vectors = "no AVX2";
    if ((targets & HWY_NEON) != 0) vectors = "NEON";
    if ((targets & HWY_AVX2) != 0) vectors = "AVX2";
    if ((targets & HWY_AVX3) != 0) vectors = "AVX-512";
    // Emulated and native bf16 give the same bits, but AMX sums in another order.
    return precision_ == Precision::bf16 && has_amx() ? vectors + " with AMX" : vectors;
  }

  Precision precision() const override { return precision_; }

  bool has_kernel(const KernelRequest& request) const override {
    return std::ranges::find(kernels, request.op->kind(), &Entry::op) != kernels.end();
  }

  bool takes_epilogue(const KernelRequest& request) const override {
    const Entry& entry = entry_for(*request.op);
    return entry.takes_epilogue != nullptr && entry.takes_epilogue(request);
  }

  Kernel prepare(const KernelRequest& request) override {
    // All or one, since OpenMP ends and starts threads whenever a team has another size.
    const int threads = is_worth_threads(request) ? team_->size() : 1;
    // A kernel divides its work and sizes its workspace by the count of threads.
    const ComputeScope planning(threads);
    Kernel kernel = entry_for(*request.op).prepare(request);
    if (kernel.slow_path.empty()) kernel.slow_path = why_products_are_slow(request);
    kernel.launch = [threads, team = team_, launch = std::move(kernel.launch)](Stream& stream,
                                                                               const KernelArguments& arguments) {
      const ComputeScope running(threads);
      if (threads > 1) team->prepare_for_kernel();
      launch(stream, arguments);
    };
    return kernel;
  }

 private:
  std::shared_ptr<Team> team_;
  Precision precision_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  expect(options.threads >= 1, "a back end has a thread");
  // Convolutions split their sums among the threads, so only one thread gives the same bits for any count of ranks.
  return std::make_unique<CpuBackend>(options.reproducible ? 1 : options.threads,
                                      options.bf16 ? Precision::bf16 : Precision::fp32);
}

}  // namespace lockstep::cpu
