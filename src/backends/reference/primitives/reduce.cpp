#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::reference {
namespace {

/// The elements along the middle axis, at one place of the other two.
struct AxisLine {
  AxisLine(const KernelArguments& tensors, DType element, const ops::AxisSplit& split, int64_t line)
      : first(split.start_of(line)), stride(split.inner), size(split.size), dtype(element), arguments(tensors) {}

  int64_t place(int64_t i) const { return first + (i * stride); }
  double operator[](int64_t i) const {
    if (dtype == DType::i32) return arguments.input<int32_t>(0)[place(i)];
    return arguments.input(0)[place(i)];
  }

  /// Into the output, which has the input's dtype.
  void write(int64_t index, double value) const {
    if (dtype == DType::i32) {
      arguments.output<int32_t>(0)[index] = static_cast<int32_t>(static_cast<int64_t>(value));
    } else {
      arguments.output(0)[index] = static_cast<float>(value);
    }
  }

  double sum() const {
    double total = 0;
    for (int64_t i = 0; i < size; ++i) total += (*this)[i];
    return total;
  }

  double max() const {
    double largest = -std::numeric_limits<double>::infinity();
    for (int64_t i = 0; i < size; ++i) {
      if ((*this)[i] > largest || std::isnan((*this)[i])) largest = (*this)[i];
    }
    return largest;
  }

  int64_t first;
  int64_t stride;
  int64_t size;
  DType dtype;
  const KernelArguments& arguments;
};

}  // namespace

Kernel prepare_reduce(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reduce>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis, op.count);
  const DType dtype = request.inputs[0].dtype;
  return {.launch = [split, dtype, sums = op.op == ops::ReduceOp::sum](Stream&, const KernelArguments& arguments) {
    for (int64_t line = 0; line < split.lines(); ++line) {
      const AxisLine x(arguments, dtype, split, line);
      x.write(line, sums ? x.sum() : x.max());
    }
  }};
}

Kernel prepare_cumsum(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Cumsum>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis);
  const DType dtype = request.inputs[0].dtype;
  return {.launch = [split, dtype, reverse = op.reverse](Stream&, const KernelArguments& arguments) {
    for (int64_t line = 0; line < split.lines(); ++line) {
      const AxisLine x(arguments, dtype, split, line);
      double total = 0;
      for (int64_t step = 0; step < x.size; ++step) {
        const int64_t i = reverse ? x.size - 1 - step : step;
        total += x[i];
        x.write(x.place(i), total);
      }
    }
  }};
}

Kernel prepare_argsort(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Argsort>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis);
  const ops::AxisSplit result{split.outer, op.count, split.inner};
  const DType dtype = request.inputs[0].dtype;
  return {.launch = [=, descending = op.descending](Stream&, const KernelArguments& arguments) {
    std::vector<int32_t> order(split.size);
    for (int64_t line = 0; line < split.lines(); ++line) {
      const AxisLine x(arguments, dtype, split, line);
      const auto less = [&](int32_t a, int32_t b) { return x[a] < x[b] || (std::isnan(x[b]) && !std::isnan(x[a])); };
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int32_t a, int32_t b) { return descending ? less(b, a) : less(a, b); });
      int32_t* positions = arguments.output<int32_t>(0) + result.start_of(line);
      for (int64_t i = 0; i < result.size; ++i) positions[i * result.inner] = order[i];
    }
  }};
}

Kernel prepare_softmax(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Softmax>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis);
  return {.launch = [split, gives_log = op.log](Stream&, const KernelArguments& arguments) {
    for (int64_t line = 0; line < split.lines(); ++line) {
      const AxisLine x(arguments, DType::f32, split, line);
      const double largest = x.max();
      double total = 0;
      for (int64_t i = 0; i < x.size; ++i) total += std::exp(x[i] - largest);
      for (int64_t i = 0; i < x.size; ++i) {
        const double logarithm = x[i] - largest - std::log(total);
        x.write(x.place(i), gives_log ? logarithm : std::exp(logarithm));
      }
    }
  }};
}

}  // namespace lockstep::reference
