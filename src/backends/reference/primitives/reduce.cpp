#include <cmath>
#include <limits>

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::reference {
namespace {

/// The elements along the middle axis, at one place of the other two.
struct AxisLine {
  AxisLine(const float* tensor, const ops::AxisSplit& split, int64_t line)
      : first((line / split.inner * split.size * split.inner) + (line % split.inner)),
        stride(split.inner),
        size(split.size),
        x(tensor) {}

  int64_t place(int64_t i) const { return first + (i * stride); }
  double operator[](int64_t i) const { return x[place(i)]; }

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
  const float* x;
};

}  // namespace

Kernel prepare_reduce(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reduce>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis, op.count);
  return {.launch = [split, sums = op.op == ops::ReduceOp::sum](Stream&, const KernelArguments& arguments) {
    for (int64_t line = 0; line < split.outer * split.inner; ++line) {
      const AxisLine x(arguments.input(0), split, line);
      arguments.output(0)[line] = static_cast<float>(sums ? x.sum() : x.max());
    }
  }};
}

Kernel prepare_softmax(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Softmax>();
  const ops::AxisSplit split = ops::split_at(request.inputs[0].shape, op.axis);
  return {.launch = [split, gives_log = op.log](Stream&, const KernelArguments& arguments) {
    for (int64_t line = 0; line < split.outer * split.inner; ++line) {
      const AxisLine x(arguments.input(0), split, line);
      const double largest = x.max();
      double total = 0;
      for (int64_t i = 0; i < x.size; ++i) total += std::exp(x[i] - largest);
      for (int64_t i = 0; i < x.size; ++i) {
        const double logarithm = x[i] - largest - std::log(total);
        arguments.output(0)[x.place(i)] = static_cast<float>(gives_log ? logarithm : std::exp(logarithm));
      }
    }
  }};
}

}  // namespace lockstep::reference
