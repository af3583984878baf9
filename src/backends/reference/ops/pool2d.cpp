#include "lockstep/ops/pool2d.hpp"

#include <cmath>

#include "backends/reference/ops/window.hpp"
#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

struct PoolShape {
  ops::Window window;
  Shape x;
  Shape y;
};

// Calls `visit` with the index of each element of x in the window of element `y_index` of y.
template <typename Visit>
void for_each_in_window(const PoolShape& problem, int64_t y_index, Visit visit) {
  const int64_t positions = problem.y[2] * problem.y[3];
  const int64_t plane = y_index / positions * problem.x[2] * problem.x[3];
  for_each_tap(problem.window, problem.x, problem.y, y_index % positions,
               [&](int64_t /*tap*/, int64_t pixel) { visit(plane + pixel); });
}

// The index of the element of x that element `y_index` of y is.
int64_t winner(const PoolShape& problem, const float* x, int64_t y_index) {
  int64_t best = -1;
  for_each_in_window(problem, y_index, [&](int64_t index) {
    if (best < 0 || x[index] > x[best] || std::isnan(x[index])) best = index;
  });
  return best;
}

// Calls `visit(y_index, x_index, divisor)` for each term y += x / divisor. The gradient is a sum over the same terms.
template <typename Visit>
void for_each_term(const PoolShape& problem, bool count_include_pad, Visit visit) {
  for (int64_t y_index = 0, count = element_count(problem.y); y_index < count; ++y_index) {
    int64_t on_image = 0;
    for_each_in_window(problem, y_index, [&](int64_t) { ++on_image; });
    const double divisor = count_include_pad ? problem.window.size[0] * problem.window.size[1] : on_image;
    for_each_in_window(problem, y_index, [&](int64_t x_index) { visit(y_index, x_index, divisor); });
  }
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request) {
  const PoolShape problem{request.op_as<ops::MaxPool2d>().window, request.inputs[0].shape, request.outputs[0].shape};
  const int64_t count = element_count(problem.y);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const float* x = arguments.input(0);
    for (int64_t i = 0; i < count; ++i) arguments.output(0)[i] = x[winner(problem, x, i)];
  }};
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::MaxPool2dGradient>();
  const PoolShape problem{op.window, request.inputs[1].shape, request.inputs[0].shape};
  const int64_t count = element_count(problem.y);
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dx) {
    for (int64_t i = 0; i < count; ++i) dx[winner(problem, arguments.input(1), i)] += arguments.input(0)[i];
  });
}

Kernel prepare_avg_pool2d(const KernelRequest& request) {
  const ops::Averaging averaging = request.op_as<ops::AvgPool2d>().averaging;
  const PoolShape problem{averaging.window, request.inputs[0].shape, request.outputs[0].shape};
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> y) {
    for_each_term(problem, averaging.count_include_pad, [&](int64_t y_index, int64_t x_index, double divisor) {
      y[y_index] += arguments.input(0)[x_index] / divisor;
    });
  });
}

Kernel prepare_avg_pool2d_gradient(const KernelRequest& request) {
  const ops::Averaging averaging = request.op_as<ops::AvgPool2dGradient>().averaging;
  const PoolShape problem{averaging.window, request.outputs[0].shape, request.inputs[0].shape};
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dx) {
    for_each_term(problem, averaging.count_include_pad, [&](int64_t y_index, int64_t x_index, double divisor) {
      dx[x_index] += arguments.input(0)[y_index] / divisor;
    });
  });
}

}  // namespace lockstep::reference
