// Primitives that walk each line along an axis in order: running sums, sorting, and reductions of integers.

#include "backends/cpu/primitives/lines.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/sort_key.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::cpu {
namespace {

// A task takes lines that lie side by side, so that it uses whole cache lines.
template <typename Element, typename Total>
Kernel cumsum_kernel(const ops::AxisSplit& shape, bool reverse) {
  constexpr int64_t band = 64;
  const int64_t bands = divide_up(shape.inner, band);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for_each(shape.outer * bands, shape.size * (bands == 1 ? shape.inner : band), [&](int64_t task) {
      const int64_t column = task % bands * band;
      const int64_t columns = shape.inner - column < band ? shape.inner - column : band;
      const auto* x = arguments.input<Element>(0);
      auto* y = arguments.output<Element>(0);
      std::array<Total, band> totals{};
      for (int64_t step = 0; step < shape.size; ++step) {
        const int64_t row = (task / bands * shape.size) + (reverse ? shape.size - 1 - step : step);
        const int64_t first = (row * shape.inner) + column;
        for (int64_t i = 0; i < columns; ++i) y[first + i] = static_cast<Element>(totals[i] += x[first + i]);
      }
    });
  }};
}

}  // namespace

Kernel prepare_integer_reduce(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reduce>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis, op.count);
  return {.launch = [shape, sums = op.op == ops::ReduceOp::sum](Stream&, const KernelArguments& arguments) {
    parallel_for_each(shape.lines(), shape.size, [&](int64_t line) {
      const int32_t* x = arguments.input<int32_t>(0) + shape.start_of(line);
      int64_t total = x[0];
      for (int64_t i = 1; i < shape.size; ++i) {
        const int64_t term = x[i * shape.inner];
        total = sums ? total + term : std::max(total, term);
      }
      arguments.output<int32_t>(0)[line] = static_cast<int32_t>(total);
    });
  }};
}

Kernel prepare_cumsum(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Cumsum>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  return request.inputs[0].dtype == DType::f32 ? cumsum_kernel<float, double>(shape, op.reverse)
                                               : cumsum_kernel<int32_t, int64_t>(shape, op.reverse);
}

Kernel prepare_argsort(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Argsort>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  const ops::AxisSplit result{shape.outer, op.count, shape.inner};
  const SortKey key_of{.of_floats = request.inputs[0].dtype == DType::f32, .descending = op.descending};
  const Shards shards(shape.lines());
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    shards.run([&](int64_t shard, int64_t begin, int64_t end) {
      uint64_t* keys = static_cast<uint64_t*>(arguments.workspace) + (shard * shape.size);
      for (int64_t line = begin; line < end; ++line) {
        const uint32_t* x = arguments.input<uint32_t>(0) + shape.start_of(line);
        for (int64_t i = 0; i < shape.size; ++i) keys[i] = key_of(x[i * shape.inner], i);
        std::nth_element(keys, keys + result.size, keys + shape.size);
        std::sort(keys, keys + result.size);
        int32_t* positions = arguments.output<int32_t>(0) + result.start_of(line);
        for (int64_t i = 0; i < result.size; ++i) positions[i * result.inner] = SortKey::position_in(keys[i]);
      }
    });
  };
  return {.workspace_bytes = shards.count() * shape.size * sizeof(uint64_t), .launch = launch};
}

}  // namespace lockstep::cpu
