#include <cstring>
#include <limits>

#include "backends/reference/sums.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::reference {
namespace {

constexpr int64_t no_source = -1;

/// Each element of the output is a copy of input 0's element `source(arguments, index)`, or else `filler`, which is
/// 0 for any dtype but f32.
template <typename Source>
Kernel moving_kernel(const KernelRequest& request, const Source& source, float filler = 0) {
  const TensorType& y = request.outputs[0];
  return {.launch = [source, filler, dtype = y.dtype, count = y.elements()](Stream&, const KernelArguments& arguments) {
    const size_t bytes = size_of(dtype);
    for (int64_t i = 0; i < count; ++i) {
      std::byte* to = arguments.output<std::byte>(0) + (i * bytes);
      if (const int64_t from = source(arguments, i); from != no_source) {
        std::memcpy(to, arguments.input<std::byte>(0) + (from * bytes), bytes);
      } else if (dtype == DType::f32) {
        arguments.output(0)[i] = filler;
      } else {
        std::memset(to, 0, bytes);
      }
    }
  }};
}

/// An element of a tensor that is split at an axis.
struct SplitIndex {
  SplitIndex(const ops::AxisSplit& split, int64_t index)
      : outer(index / split.inner / split.size),
        position(index / split.inner % split.size),
        inner(index % split.inner) {}

  /// Its index in another tensor, which it is broadcast from, at another position along the axis.
  int64_t in(const ops::AxisSplit& split, int64_t along) const {
    if (along < 0 || along >= split.size) return no_source;
    return (((outer % split.outer * split.size) + along) * split.inner) + (inner % split.inner);
  }

  int64_t outer;
  int64_t position;
  int64_t inner;
};

}  // namespace

Kernel prepare_permute(const KernelRequest& request) {
  const Shape& x = request.inputs[0].shape;
  std::vector<int64_t> strides;
  for (const size_t axis : request.op_as<ops::Permute>().axes) strides.push_back(ops::split_at(x, axis).inner);
  return moving_kernel(request, [strides, y = request.outputs[0].shape](const KernelArguments&, int64_t index) {
    int64_t source = 0;
    for (size_t axis = y.size(); axis-- > 0; index /= y[axis]) source += index % y[axis] * strides[axis];
    return source;
  });
}

Kernel prepare_slice(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Slice>();
  const ops::AxisSplit x = ops::split_at(request.inputs[0].shape, op.axis);
  const ops::AxisSplit y = ops::split_at(request.outputs[0].shape, op.axis);
  return moving_kernel(request, [op, x, y](const KernelArguments&, int64_t index) {
    const SplitIndex at(y, index);
    return at.in(x, op.begin + (at.position * op.step));
  });
}

Kernel prepare_pad(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Pad>();
  const ops::AxisSplit x = ops::split_at(request.inputs[0].shape, op.axis);
  const ops::AxisSplit y = ops::split_at(request.outputs[0].shape, op.axis);
  return moving_kernel(request, [op, x, y](const KernelArguments&, int64_t index) {
    const SplitIndex at(y, index);
    const int64_t distance = at.position - op.begin;
    return distance % op.step == 0 ? at.in(x, distance / op.step) : no_source;
  });
}

Kernel prepare_gather(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::Gather>().axis;
  const ops::AxisSplit x = ops::split_at(request.inputs[0].shape, axis);
  const ops::AxisSplit picks = ops::split_at(request.inputs[1].shape, axis);
  const ops::AxisSplit y = ops::split_at(request.outputs[0].shape, axis);
  const auto source = [x, picks, y](const KernelArguments& arguments, int64_t index) {
    const SplitIndex at(y, index);
    return at.in(x, arguments.input<int32_t>(1)[at.in(picks, at.position)]);
  };
  return moving_kernel(request, source, std::numeric_limits<float>::quiet_NaN());
}

Kernel prepare_scatter_add(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::ScatterAdd>().axis;
  const ops::AxisSplit x = ops::split_at(request.inputs[0].shape, axis);
  const ops::AxisSplit picks = ops::split_at(request.inputs[1].shape, axis);
  const ops::AxisSplit y = ops::split_at(request.outputs[0].shape, axis);
  return summing_kernel(request, [x, picks, y](const KernelArguments& arguments, std::span<double> sums) {
    for (int64_t index = 0; index < x.outer * x.size * x.inner; ++index) {
      const SplitIndex at(x, index);
      const int64_t target = at.in(y, arguments.input<int32_t>(1)[at.in(picks, at.position)]);
      if (target != no_source) sums[target] += arguments.input(0)[index];
    }
  });
}

Kernel prepare_constant(const KernelRequest& request) {
  return {.launch = [bytes = request.op_as<ops::Constant>().bytes](Stream&, const KernelArguments& arguments) {
    std::memcpy(arguments.outputs[0], bytes.data(), bytes.size());
  }};
}

}  // namespace lockstep::reference
