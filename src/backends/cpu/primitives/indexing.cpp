// Gather and scatter-add.

#include <algorithm>
#include <limits>

#include "backends/cpu/gemm/matrix.hpp"
#include "backends/cpu/primitives/views.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cpu {
namespace {

// Gathers the entries [o, c, all] for each `o * count + c` from `begin` to `end`.
template <typename Element>
void gather_entries(const IndexShape& shape, const KernelArguments& arguments, Element missing, int64_t begin,
                    int64_t end) {
  const int64_t inner = shape.inner;
  Element* to = arguments.output<Element>(0) + (begin * inner);
  for (int64_t o = begin / shape.count, c = begin % shape.count; begin < end; ++begin, to += inner) {
    const Element* table = arguments.input<Element>(0) + (o * shape.size * inner);
    const int32_t* index = arguments.input<int32_t>(1) + shape.index_of(o, c, 0);
    if (shape.index_inner == inner) {
      for (int64_t i = 0; i < inner; ++i) to[i] = shape.is_in_range(index[i]) ? table[(index[i] * inner) + i] : missing;
    } else if (shape.is_in_range(*index)) {
      std::copy_n(table + (*index * inner), inner, to);
    } else {
      std::fill_n(to, inner, missing);
    }
    if (++c < shape.count) continue;
    c = 0;
    ++o;
  }
}

// Computes the table's elements [o, all, columns], adding the entries in their order.
void scatter_columns(const IndexShape& shape, const KernelArguments& arguments, int64_t o, Range columns) {
  const Rows<const float> entries{arguments.input(0) + (o * shape.count * shape.inner) + columns.first, shape.inner};
  const Rows<float> table{arguments.output(0) + (o * shape.size * shape.inner) + columns.first, shape.inner};
  if (columns.count == shape.inner) {
    std::fill_n(table.data, shape.size * shape.inner, 0.0F);
  } else {
    for (int64_t row = 0; row < shape.size; ++row) std::fill_n(table[row], columns.count, 0.0F);
  }
  for (int64_t c = 0; c < shape.count; ++c) {
    const int32_t* index = arguments.input<int32_t>(1) + shape.index_of(o, c, columns.first);
    const float* terms = entries[c];
    if (shape.index_inner == shape.inner) {
      for (int64_t i = 0; i < columns.count; ++i) {
        if (shape.is_in_range(index[i])) table[index[i]][i] += terms[i];
      }
    } else if (shape.is_in_range(*index)) {
      float* sums = table[*index];
#pragma omp simd
      for (int64_t i = 0; i < columns.count; ++i) sums[i] += terms[i];
    }
  }
}

}  // namespace

Kernel prepare_gather(const KernelRequest& request) {
  const TensorType& table = request.inputs[0];
  const IndexShape shape(table.shape, request.inputs[1].shape, request.op_as<ops::Gather>().axis);
  const Precision precision = request.input_precisions[0];
  const bool holds_floats = table.dtype == DType::f32 || table.dtype == DType::f64;
  return with_element(stored_bytes({.dtype = table.dtype}, precision), [&]<typename Element>(Element) {
    // With all its bits set, a float of any width is a NaN.
    const Element missing = holds_floats ? std::numeric_limits<Element>::max() : Element{0};
    const auto launch = [=](Stream&, const KernelArguments& arguments) {
      parallel_for(shape.outer * shape.count, items_per_chunk(shape.inner),
                   [&](int64_t begin, int64_t end) { gather_entries(shape, arguments, missing, begin, end); });
    };
    return Kernel{.input_precisions = {precision}, .output_precisions = {precision}, .launch = launch};
  });
}

Kernel prepare_scatter_add(const KernelRequest& request) {
  constexpr int64_t band = 128;
  const IndexShape shape(request.outputs[0].shape, request.inputs[1].shape, request.op_as<ops::ScatterAdd>().axis);
  const int64_t bands = divide_up(shape.inner, band);
  const int64_t task_elements = (shape.size + shape.count) * (bands == 1 ? shape.inner : band);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for_each(shape.outer * bands, task_elements, [&](int64_t task) {
      scatter_columns(shape, arguments, task / bands, Range::piece(task % bands, band, shape.inner));
    });
  }};
}

}  // namespace lockstep::cpu
