#include "backends/cuda/bias.hpp"
#include "backends/cuda/cublas.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

int64_t rows_of(const TensorType& matrix) { return matrix.elements() / matrix.shape.back(); }

// Input 0 is a, input 1 is b, and input 2 is the bias. Gives nothing if cuBLASLt has no algorithm.
std::optional<Kernel> try_matmul(MatmulProblem problem, const Context& context) {
  problem.tf32 = context.tf32;
  const auto matmul = std::make_shared<const Matmul>(*context.cublas, problem);
  if (!matmul->has_algorithm()) return std::nullopt;
  return Kernel{.workspace_bytes = matmul->workspace_bytes(),
                .launch = [matmul, bias = problem.bias](Stream& stream, const KernelArguments& arguments) {
                  matmul->run(handle_of(stream), {.a = arguments.input(0),
                                                  .b = arguments.input(1),
                                                  .bias = bias ? arguments.input(2) : nullptr,
                                                  .c = arguments.output(0),
                                                  .workspace = arguments.workspace});
                }};
}

Kernel matmul_kernel(const MatmulProblem& problem, const Context& context) {
  if (auto kernel = try_matmul(problem, context)) return *std::move(kernel);
  refuse("cuBLASLt has no algorithm for a product of [{}, {}] and [{}, {}]\n  Try a smaller \"train.micro_batch\".",
         problem.m, problem.k, problem.k, problem.n);
}

}  // namespace

Kernel prepare_linear(const KernelRequest& request, Context& context) {
  const Shape& weight = request.inputs[1].shape;
  const MatmulProblem problem{.m = rows_of(request.inputs[0]), .n = weight[0], .k = weight[1], .b_transposed = true};
  if (request.inputs.size() == 2) return matmul_kernel(problem, context);

  // Like PyTorch, keep a weight that is only a vector away from the bias epilogue.
  if (problem.n > 1 && problem.k > 1) {
    MatmulProblem with_bias = problem;
    with_bias.bias = true;
    if (auto kernel = try_matmul(with_bias, context)) return *std::move(kernel);
  }
  return then_add_bias(matmul_kernel(problem, context), {.outer = problem.m, .units = problem.n, .inner = 1});
}

Kernel prepare_linear_input_gradient(const KernelRequest& request, Context& context) {
  const Shape& weight = request.inputs[1].shape;
  return matmul_kernel({.m = rows_of(request.inputs[0]), .n = weight[1], .k = weight[0]}, context);
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request, Context& context) {
  const Shape& weight = request.outputs[0].shape;
  return matmul_kernel({.m = weight[0], .n = weight[1], .k = rows_of(request.inputs[0]), .a_transposed = true},
                       context);
}

}  // namespace lockstep::cuda
