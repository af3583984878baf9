#include "lockstep/ops/linear.hpp"

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

struct Product {
  Product(const TensorType& x, const TensorType& y)
      : rows(x.elements() / x.shape.back()), inputs(x.shape.back()), outputs(y.shape.back()) {}

  int64_t rows;
  int64_t inputs;
  int64_t outputs;
  bool weight_is_transposed = false;
};

// Calls `visit` with the indices of each term y += x·weight. The gradients are sums over the same terms.
template <typename Visit>
void for_each_product_term(const Product& problem, Visit visit) {
  for (int64_t row = 0; row < problem.rows; ++row) {
    for (int64_t out = 0; out < problem.outputs; ++out) {
      for (int64_t in = 0; in < problem.inputs; ++in) {
        visit((row * problem.outputs) + out, (row * problem.inputs) + in,
              problem.weight_is_transposed ? (in * problem.outputs) + out : (out * problem.inputs) + in);
      }
    }
  }
}

}  // namespace

Kernel prepare_linear(const KernelRequest& request) {
  Product problem(request.inputs[0], request.outputs[0]);
  problem.weight_is_transposed = request.op_as<ops::Linear>().weight_is_transposed;
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> y) {
    for_each_product_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      y[y_index] += product(arguments.input(0)[x_index], arguments.input(1)[weight_index]);
    });
    if (arguments.inputs.size() < 3) return;
    for (size_t i = 0; i < y.size(); ++i) y[i] += arguments.input(2)[i % problem.outputs];
  });
}

Kernel prepare_linear_input_gradient(const KernelRequest& request) {
  const Product problem(request.outputs[0], request.inputs[0]);
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> dx) {
    for_each_product_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      dx[x_index] += product(arguments.input(0)[y_index], arguments.input(1)[weight_index]);
    });
  });
}

Kernel prepare_linear_weight_gradient(const KernelRequest& request) {
  const Product problem(request.inputs[1], request.inputs[0]);
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> dweight) {
    for_each_product_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      dweight[weight_index] += product(arguments.input(0)[y_index], arguments.input(1)[x_index]);
    });
  });
}

}  // namespace lockstep::reference
