#include "backends/cuda/primitives/matmul.hpp"

#include <memory>

#include "backends/cuda/ops/epilogue.hpp"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cuda {
namespace {

// Its inputs are a, b, any bias and any addend. Gives nothing if cuBLASLt has no algorithm.
std::optional<Kernel> try_matmul(const MatmulProblem& problem, const Context& context, bool accumulates = false) {
  const auto matmul = std::make_shared<const Matmul>(*context.cublas, problem);
  if (!matmul->has_algorithm()) return std::nullopt;
  Kernel kernel{.input_precisions = {problem.factors, problem.factors},
                .output_precisions = {problem.result},
                .workspace_bytes = matmul->workspace_bytes()};
  if (problem.bias) kernel.input_precisions.push_back(problem.result);
  if (problem.addend) kernel.input_precisions.push_back(problem.result);
  if (accumulates) kernel.accumulated = {0};
  return with_launch(std::move(kernel), [matmul, problem, accumulates](const Call& call) {
    const void* sum_so_far = accumulates ? call.output<void>(0) : nullptr;
    matmul->run(call.stream, {.a = call.input<void>(0),
                              .b = call.input<void>(1),
                              .bias = problem.bias ? call.input<void>(2) : nullptr,
                              .addend = problem.addend ? call.arguments.inputs.back() : sum_so_far,
                              .c = call.output<void>(0),
                              .workspace = call.workspace()});
  });
}

// In one call if cuBLASLt can, and else with a pass of our own for the bias and the addend.
std::optional<Kernel> try_with_terms(const MatmulProblem& product, const KernelRequest& request,
                                     const Context& context) {
  MatmulProblem whole = product;
  whole.bias = request.op_inputs() > 2;
  whole.addend = !request.epilogue.empty();
  if (!whole.bias && !whole.addend) {
    return try_matmul(product, context, !request.accumulated.empty() && product.result == Precision::fp32);
  }
  // Like PyTorch, keep a weight that is only a vector away from the bias epilogue.
  const bool takes_terms = whole.n > 1 && whole.k > 1;
  if (takes_terms) {
    if (auto kernel = try_matmul(whole, context)) return kernel;
  }
  auto kernel = try_matmul(product, context);
  if (!kernel) return std::nullopt;
  if (takes_terms) kernel->slow_path = "cuBLASLt has no algorithm that adds its bias or residual within the product";
  return then_finish(*std::move(kernel), request, {.outer = product.m, .units = product.n, .inner = 1});
}

// cuBLASLt's fast tensor-core kernels read rows that start on 16 bytes. A small product, such as a classifier's head,
// has nothing to gain from them.
std::string why_misaligned(const MatmulProblem& problem) {
  constexpr int64_t least_products = int64_t{1} << 28U;
  if (problem.batch * problem.m * problem.n * problem.k < least_products ||
      (problem.factors == Precision::fp32 && !problem.tf32))
    return "";
  const int64_t multiple = problem.factors == Precision::bf16 ? 8 : 4;
  for (const int64_t features : {problem.n, problem.a_transposed ? problem.m : problem.k}) {
    if (features % multiple != 0) return fmt::format("its {} features are no multiple of {}", features, multiple);
  }
  return "";
}

}  // namespace

Kernel matmul_kernel(MatmulProblem problem, const KernelRequest& request, const Context& context) {
  problem.result = precision_after(request.epilogue, problem.result, request);
  problem.factors = request.precision;
  problem.tf32 = context.tf32 && request.precision == Precision::fp32;
  if (auto kernel = try_with_terms(problem, request, context)) {
    if (kernel->slow_path.empty()) kernel->slow_path = why_misaligned(problem);
    return *std::move(kernel);
  }
  if (request.precision == Precision::bf16) {
    problem.factors = problem.result = Precision::fp32;
    problem.tf32 = true;
    if (auto kernel = try_with_terms(problem, request, context)) {
      kernel->slow_path = "cuBLASLt has no algorithm for it in bf16, so it runs in tf32";
      return *std::move(kernel);
    }
  }
  refuse("cuBLASLt has no algorithm for a product of [{}, {}] and [{}, {}]\n  Try a smaller \"train.micro_batch\".",
         problem.m, problem.k, problem.k, problem.n);
}

Kernel prepare_matmul(const KernelRequest& request, Context& context) {
  const auto& op = request.op_as<ops::Matmul>();
  const ops::Matmul::Sizes sizes = op.sizes(request.inputs);
  return matmul_kernel({.batch = sizes.batch,
                        .m = sizes.m,
                        .n = sizes.n,
                        .k = sizes.k,
                        .a_transposed = op.transpose_a,
                        .b_transposed = op.transpose_b,
                        .result = precision_for_readers(request)},
                       request, context);
}

}  // namespace lockstep::cuda
