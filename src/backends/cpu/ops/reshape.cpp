#include "lockstep/ops/reshape.hpp"

#include <cstring>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/reshape.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

using Launch = decltype(Kernel::launch);

Launch copying(int64_t bytes) {
  return [bytes](Stream&, const KernelArguments& arguments) {
    parallel_for(bytes, chunk_elements * sizeof(float), [&](int64_t begin, int64_t end) {
      std::memcpy(arguments.output<std::byte>(0) + begin, arguments.input<std::byte>(0) + begin, end - begin);
    });
  };
}

Launch converting(const ops::Reorder& op, int64_t count) {
  return [op, count](Stream&, const KernelArguments& arguments) {
    const Elements from{arguments.inputs[0], op.from_precision};
    const Elements to{arguments.outputs[0], op.to_precision};
    parallel_for(count, chunk_elements,
                 [&](int64_t begin, int64_t end) { convert(from.from(begin), to.from(begin), end - begin); });
  };
}

template <typename To, typename From>
HWY_INLINE To converted(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, Bf16>) {
    return to_bf16(value);
  } else {
    return to_float(value);
  }
}

// Four rows at a time, so that the loop's own work is shared and each visit to a line writes several elements.
template <typename From, typename To>
void transpose(const void* source, void* target, int64_t rows, int64_t columns) {
  constexpr int64_t strip = 4;
  constexpr int64_t band = 64;
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (int64_t left = 0; left < columns; left += band) {
    const int64_t right = std::min(left + band, columns);
    const auto move_rows = [=](int64_t top, auto count) {
      constexpr int64_t height = decltype(count)::value;
      for (int64_t column = left; column < right; ++column) {
        HWY_UNROLL(4)
        for (int64_t row = 0; row < height; ++row) {
          to[(column * rows) + top + row] = converted<To>(from[((top + row) * columns) + column]);
        }
      }
    };
    int64_t top = 0;
    for (; top + strip <= rows; top += strip) move_rows(top, std::integral_constant<int64_t, strip>());
    for (; top < rows; ++top) move_rows(top, std::integral_constant<int64_t, 1>());
  }
}

template <typename From>
auto transpose_to(Precision precision) {
  return precision == Precision::bf16 ? transpose<From, Bf16> : transpose<From, float>;
}

// Each sample is a matrix of channels by pixels.
Launch transposing(const ops::Reorder& op, const Shape& image) {
  const int64_t elements = image[1] * image[2] * image[3];
  const int64_t rows = op.from == Layout::row_major ? image[1] : image[2] * image[3];
  const auto move =
      op.from_precision == Precision::bf16 ? transpose_to<Bf16>(op.to_precision) : transpose_to<float>(op.to_precision);
  return [=, samples = image[0]](Stream&, const KernelArguments& arguments) {
    parallel_for_each(samples, elements, [&](int64_t sample) {
      move(Elements{arguments.inputs[0], op.from_precision}.from(sample * elements).data,
           Elements{arguments.outputs[0], op.to_precision}.from(sample * elements).data, rows, elements / rows);
    });
  };
}

Launch reordering(const ops::Reorder& op, const TensorType& type) {
  if (op.from != op.to) return transposing(op, type.shape);
  if (op.from_precision != op.to_precision) return converting(op, type.elements());
  return copying(stored_bytes(type, op.to_precision));
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reorder>();
  return {.input_layouts = {op.from},
          .output_layouts = {op.to},
          .input_precisions = {op.from_precision},
          .output_precisions = {op.to_precision},
          .launch = reordering(op, request.inputs[0])};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_reorder, KernelRequest)
}  // namespace lockstep::cpu
#endif
