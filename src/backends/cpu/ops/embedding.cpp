#include "lockstep/ops/embedding.hpp"

#include <algorithm>

#include "backends/cpu/simd/column_sums.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/embedding.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

template <typename Element>
void add_rows(const float* a, const Element* b, int64_t width, float* sum) {
  for_each_vector(width, [=](int64_t i, auto reach) { reach.store(reach.load(a + i) + load(reach, b + i), sum + i); });
}

void fill_with_nan(float* row, int64_t width) { std::fill_n(row, width, std::numeric_limits<float>::quiet_NaN()); }

}  // namespace

Kernel prepare_embedding(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  const int64_t rows = request.inputs[1].shape[0];
  const int64_t width = request.inputs[1].shape[1];
  const Precision precision = request.stored_precision(1);
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    const Elements table{arguments.inputs[1], precision};
    parallel_for_each(count, width, [&](int64_t index) {
      // A large table's rows miss the cache, so a later one is asked for now.
      const int64_t later = arguments.input<int32_t>(0)[std::min(index + 16, count - 1)];
      if (later >= 0 && later < rows) {
        __builtin_prefetch(table.from(later * width).data);
        __builtin_prefetch(table.from(((later + 1) * width) - 1).data);
      }
      const int64_t id = arguments.input<int32_t>(0)[index];
      float* y = arguments.output(0) + (index * width);
      if (id < 0 || id >= rows) return fill_with_nan(y, width);
      convert(table.from(id * width), {y}, width);
    });
  };
  return {.input_precisions = {Precision::fp32, precision}, .launch = launch};
}

Kernel prepare_embedding_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::EmbeddingGradient>();
  const int64_t count = request.inputs[1].elements();
  const int64_t width = request.outputs[0].shape[1];
  // Each thread reads all ids and owns a range of the rows, so each row's terms are added in order.
  const Shards shards(op.rows);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    float* table = arguments.output(0);
    shards.run([&](int64_t /*shard*/, int64_t begin, int64_t end) {
      if (!op.accumulates) std::fill(table + (begin * width), table + (end * width), 0.0F);
      for (int64_t index = 0; index < count; ++index) {
        const int64_t id = arguments.input<int32_t>(1)[index];
        if (id < begin || id >= end) continue;
        add_rows(table + (id * width), arguments.input(0) + (index * width), width, table + (id * width));
      }
    });
  }};
}

Kernel prepare_position_embedding(const KernelRequest& request) {
  const Shape& x = request.inputs[0].shape;
  const int64_t positions = request.inputs[1].shape[0];
  const int64_t width = x[2];
  const Precision precision = request.stored_precision(1);
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    const int64_t first = arguments.inputs.size() > 2 ? *arguments.input<int32_t>(2) : 0;
    parallel_for_each(x[0] * x[1], width, [&](int64_t row) {
      const int64_t position = first + (row % x[1]);
      const float* before = arguments.input(0) + (row * width);
      float* y = arguments.output(0) + (row * width);
      if (position < 0 || position >= positions) return fill_with_nan(y, width);
      const void* added = Elements{arguments.inputs[1], precision}.from(position * width).data;
      if (precision == Precision::bf16) return add_rows(before, static_cast<const Bf16*>(added), width, y);
      if (precision == Precision::fp16) return add_rows(before, static_cast<const F16*>(added), width, y);
      add_rows(before, static_cast<const float*>(added), width, y);
    });
  };
  return {.input_precisions = {Precision::fp32, precision}, .may_overwrite_input = true, .launch = launch};
}

Kernel prepare_position_embedding_gradient(const KernelRequest& request) {
  const int64_t samples = request.inputs[0].shape[0];
  const int64_t used = request.inputs[0].elements() / samples;
  const int64_t elements = request.outputs[0].elements();
  return {.workspace_bytes = column_sums_scratch(samples, used) * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            float* dweight = arguments.output(0);
            sum_columns({arguments.inputs[0]}, samples, used, static_cast<float*>(arguments.workspace), dweight);
            std::fill(dweight + used, dweight + elements, 0.0F);
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_embedding, KernelRequest)
LOCKSTEP_DISPATCH(prepare_embedding_gradient, KernelRequest)
LOCKSTEP_DISPATCH(prepare_position_embedding, KernelRequest)
LOCKSTEP_DISPATCH(prepare_position_embedding_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
