#include "lockstep/ops/pool2d.hpp"

#include <cmath>

#include "backends/reference/kernels.hpp"
#include "backends/reference/sums.hpp"
#include "backends/reference/window.hpp"

namespace lockstep::reference {
namespace {

struct Problem {
  ops::Window window;
  Shape x;
  Shape y;
};

// The index of the element of x that element `y_index` of y is.
int64_t winner(const Problem& problem, const float* x, int64_t y_index) {
  const int64_t positions = problem.y[2] * problem.y[3];
  const int64_t plane = y_index / positions * problem.x[2] * problem.x[3];
  int64_t best = -1;
  for_each_tap(problem.window, problem.x, problem.y, y_index % positions, [&](int64_t /*tap*/, int64_t pixel) {
    const int64_t index = plane + pixel;
    if (best < 0 || x[index] > x[best] || std::isnan(x[index])) best = index;
  });
  return best;
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request) {
  const Problem problem{request.op_as<ops::MaxPool2d>().window, request.inputs[0].shape, request.outputs[0].shape};
  const int64_t count = element_count(problem.y);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const float* x = arguments.input(0);
    for (int64_t i = 0; i < count; ++i) arguments.output(0)[i] = x[winner(problem, x, i)];
  }};
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::MaxPool2dGradient>();
  const Problem problem{op.window, request.inputs[1].shape, request.inputs[0].shape};
  const int64_t count = element_count(problem.y);
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dx) {
    for (int64_t i = 0; i < count; ++i) dx[winner(problem, arguments.input(1), i)] += arguments.input(0)[i];
  });
}

}  // namespace lockstep::reference
