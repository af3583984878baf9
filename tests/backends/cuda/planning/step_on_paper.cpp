// Estimates a training step on an H100 from the launches that lockstep really plans for it. Nothing is timed.
//   step_on_paper gpt2_124m.json [RANKS]      in bf16, for one of 8 ranks by default, without the all-reduce

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "backends/cuda/planning/h100.hpp"
#include "backends/cuda/planning/shipped.hpp"
#include "lockstep/compile/compile.hpp"

namespace lockstep::cuda {
namespace {

// Assumed, as shares of the data sheet's 3.35 TB/s and 989 TFLOP/s.
constexpr double bytes_per_s = 2.6e12;
constexpr double product_flops_per_s = 625e12;
constexpr double attention_flops_per_s = 200e12;
constexpr double launch_s = 2e-6;

struct Cost {
  int64_t launches = 0;
  double bytes = 0;
  double seconds = 0;

  void add(const Cost& other) {
    launches += other.launches;
    bytes += other.bytes;
    seconds += other.seconds;
  }
  /// So that it can stand in a kernel's `launch`.
  void operator()(Stream& /*stream*/, const KernelArguments& /*arguments*/) const {}
};

// How often an op reads an input from memory. Nothing is assumed to stay in the cache from one pass to the next.
double passes_over(const KernelRequest& request, size_t input) {
  const std::string_view op = request.op->kind();
  if (op == "embedding" && input == 1) {
    return static_cast<double>(request.outputs[0].elements()) / static_cast<double>(request.inputs[1].elements());
  }
  const bool twice =
      op == "batch_norm_gradient" ? input < 2 : (op == "batch_norm" || op == "cross_entropy") && input == 0;
  return twice ? 2 : 1;
}

Cost cost_of(const KernelRequest& request, const Kernel& kernel) {
  const std::string_view op = request.op->kind();
  double bytes = kernel.gives_bf16_copy ? static_cast<double>(stored_bytes(request.outputs[0], Precision::bf16)) : 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    bytes += passes_over(request, i) * static_cast<double>(stored_bytes(request.inputs[i], kernel.input_precision(i)));
  }
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    const bool adds = kernel.accumulated.contains(i);
    // An embedding's gradient adds only to the rows of its tokens.
    const TensorType& written = adds && op == "embedding_gradient" ? request.inputs[0] : request.outputs[i];
    bytes += (adds ? 2 : 1) * static_cast<double>(stored_bytes(written, kernel.output_precision(i)));
  }
  const double flops = request.op->flops(request.inputs);
  const double flops_per_s = op.starts_with("attention") ? attention_flops_per_s : product_flops_per_s;
  return {.launches = 1, .bytes = bytes, .seconds = launch_s + std::max(bytes / bytes_per_s, flops / flops_per_s)};
}

class CostingBackend final : public PlanningBackend {
 public:
  CostingBackend() : PlanningBackend({.bf16 = true}) {}

  Kernel prepare(const KernelRequest& request) override {
    Kernel kernel = PlanningBackend::prepare(request);
    kernel.launch = cost_of(request, kernel);
    return kernel;
  }
};

// The gradients are read for the finite check, the norm and the update. The weights and moments are read and written.
Cost update_cost(const Shipped& shipped) {
  const size_t moments = shipped.options.optimizer.groups.back().optimizer.state.size();
  const auto floats_each = static_cast<double>(3 + (2 * (1 + moments)));
  const double bytes = static_cast<double>(shipped.model.parameter_count()) * floats_each * sizeof(float);
  return {.bytes = bytes, .seconds = bytes / bytes_per_s};
}

void estimate(const Shipped& shipped, int64_t ranks) {
  const int64_t parts = divide_up(shipped.options.train.global_batch, ranks * shipped.micro_batch());
  CostingBackend backend;
  const Plan first = shipped.plan(shipped.micro_batch(), Pass::train, backend);
  const Plan later = shipped.plan(shipped.micro_batch(), Pass::train, backend, true);
  std::map<std::string, Cost> by_op{{"(the update)", update_cost(shipped)}};
  for (int64_t part = 0; part < parts; ++part) {
    const Plan& plan = part == 0 ? first : later;
    const size_t skipped = part > 0 && shares_prologue(first, later) ? plan.prologue : 0;
    for (const Launch& launch : std::span(plan.launches).subspan(skipped)) {
      by_op[launch.kind].add(*launch.kernel.launch.target<Cost>());
    }
  }

  const auto print = [](std::string_view op, const Cost& cost) {
    fmt::print("{:<30}{:>9}{:>9.2f}{:>9.2f}\n", op, cost.launches, cost.bytes / 1e9, cost.seconds * 1e3);
  };
  fmt::print("{:<30}{:>9}{:>9}{:>9}\n", fmt::format("{} × {} samples", parts, shipped.micro_batch()), "launches", "GB",
             "ms");
  Cost step;
  for (const auto& [op, cost] : by_op) {
    print(op, cost);
    step.add(cost);
  }
  print("the step", step);
  const int64_t targets = parts * shipped.micro_batch() * shipped.model.target().elements();
  fmt::print("{:.0f} tokens or images a second\n", static_cast<double>(targets) / step.seconds);
}

}  // namespace
}  // namespace lockstep::cuda

int main(int count, char** arguments) try {
  if (count < 2) lockstep::refuse("name a file in configs/");
  lockstep::cuda::estimate(lockstep::cuda::Shipped(arguments[1]), count > 2 ? std::stoi(arguments[2]) : 8);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
