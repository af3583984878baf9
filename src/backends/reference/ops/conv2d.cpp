#include "lockstep/ops/conv2d.hpp"

#include "backends/reference/ops/window.hpp"
#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

struct Problem {
  ops::Convolution convolution;
  Shape x;
  Shape y;
};

// Calls `visit` with the indices of each term y += x·weight. The gradients are sums over the same terms.
template <typename Visit>
void for_each_term(const Problem& problem, Visit visit) {
  const auto& [convolution, x, y] = problem;
  const int64_t group_inputs = x[1] / convolution.groups;
  const int64_t group_outputs = y[1] / convolution.groups;
  const int64_t taps = convolution.window.size[0] * convolution.window.size[1];
  const int64_t positions = y[2] * y[3];
  for (int64_t y_index = 0; y_index < y[0] * y[1] * positions; ++y_index) {
    const int64_t sample = y_index / positions / y[1];
    const int64_t out = y_index / positions % y[1];
    const int64_t first_plane = (sample * x[1]) + (out / group_outputs * group_inputs);
    for_each_tap(convolution.window, x, y, y_index % positions, [&](int64_t tap, int64_t pixel) {
      for (int64_t in = 0; in < group_inputs; ++in) {
        visit(y_index, ((first_plane + in) * x[2] * x[3]) + pixel, (((out * group_inputs) + in) * taps) + tap);
      }
    });
  }
}

}  // namespace

Kernel prepare_conv2d(const KernelRequest& request) {
  const Problem problem{request.op_as<ops::Conv2d>().convolution, request.inputs[0].shape, request.outputs[0].shape};
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> y) {
    for_each_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      y[y_index] += product(arguments.input(0)[x_index], arguments.input(1)[weight_index]);
    });
    if (arguments.inputs.size() < 3) return;
    const int64_t positions = problem.y[2] * problem.y[3];
    for (size_t i = 0; i < y.size(); ++i) y[i] += arguments.input(2)[i / positions % problem.y[1]];
  });
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dInputGradient>();
  const Problem problem{op.convolution, op.input_shape, request.inputs[0].shape};
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> dx) {
    for_each_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      dx[x_index] += product(arguments.input(0)[y_index], arguments.input(1)[weight_index]);
    });
  });
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Conv2dWeightGradient>();
  const Problem problem{op.convolution, request.inputs[1].shape, request.inputs[0].shape};
  return summing_kernel(request, [problem](const KernelArguments& arguments, std::span<double> dweight) {
    for_each_term(problem, [&](int64_t y_index, int64_t x_index, int64_t weight_index) {
      dweight[weight_index] += product(arguments.input(0)[y_index], arguments.input(1)[x_index]);
    });
  });
}

}  // namespace lockstep::reference
