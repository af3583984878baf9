#include "lockstep/backends/cpu/backend.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn/onednn.hpp"
#include "backends/cpu/ops/epilogue.hpp"
#include "backends/cpu/team.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/device/host_backend.hpp"

namespace lockstep::cpu {
namespace {

struct Entry {
  std::string_view op;
  Kernel (*prepare)(const KernelRequest&);
  bool (*takes_epilogue)(const KernelRequest&) = nullptr;
};

constexpr std::array kernels{
    Entry{"attention", prepare_attention},
    Entry{"attention_gradient", prepare_attention_gradient},
    Entry{"cached_attention", prepare_cached_attention},
    Entry{"bias_gradient", prepare_bias_gradient},
    Entry{"conv2d", prepare_conv2d, convolution_takes_epilogue},
    Entry{"conv2d_input_gradient", prepare_conv2d_input_gradient, convolution_takes_epilogue},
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
    Entry{"layer_norm_gradient", prepare_layer_norm_gradient},
    Entry{"linear", prepare_linear, Epilogue::is_possible},
    Entry{"linear_input_gradient", prepare_linear_input_gradient, Epilogue::is_possible},
    Entry{"linear_weight_gradient", prepare_linear_weight_gradient},
    Entry{"cross_entropy", prepare_cross_entropy},
    Entry{"bce_with_logits", prepare_bce_with_logits},
    Entry{"negative_sampling", prepare_negative_sampling},
    Entry{"squared_error", prepare_squared_error},
    Entry{"pointwise", prepare_pointwise},
    Entry{"normalize", prepare_normalize},
    Entry{"max_pool2d", prepare_max_pool2d},
    Entry{"max_pool2d_gradient", prepare_max_pool2d_gradient, Epilogue::is_possible},
    Entry{"avg_pool2d", prepare_avg_pool2d},
    Entry{"avg_pool2d_gradient", prepare_avg_pool2d_gradient, Epilogue::is_possible},
    Entry{"batch_norm", prepare_batch_norm, Epilogue::is_possible},
    Entry{"batch_norm_gradient", prepare_batch_norm_gradient, Epilogue::is_possible},
    Entry{"batch_norm_inference", prepare_batch_norm_inference, Epilogue::is_possible},
    Entry{"batch_norm_inference_gradient", prepare_batch_norm_inference_gradient, Epilogue::is_possible},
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
  const bool rounds = op.starts_with("linear") || op.starts_with("conv2d");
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

  Precision precision() const override { return precision_; }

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
