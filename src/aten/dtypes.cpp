#include "aten/dtypes.hpp"

#include <cmath>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor wrapped_to(Tensor x, int lowest, int count) { return x - (floor_divide(x - lowest, count) * count); }

Tensor rounded_to_f16(Tensor x) {
  // Veltkamp's split keeps 11 bits. Subnormal halves are the multiples of 2⁻²⁴, as are the floats near 0.75.
  const Tensor scaled = x * 8193.0;
  const Tensor nearest = where(abs(x) < 0x1p-14, (x + 0.75) - 0.75, scaled - (scaled - x));
  return with_gradient_of(where(abs(x) >= 65520.0, x * std::numeric_limits<float>::infinity(), nearest), x);
}

}  // namespace

Tensor stored_as(Tensor x, pt2::ScalarType type) {
  const bool was_bool = x.dtype() == DType::boolean;
  x = cast(x, graph_dtype(type));
  if (was_bool) return x;
  switch (type) {
    case pt2::ScalarType::u8: return wrapped_to(x, 0, 256);
    case pt2::ScalarType::i8: return wrapped_to(x, -128, 256);
    case pt2::ScalarType::i16: return wrapped_to(x, -32768, 65536);
    default: return x;
  }
}

Tensor converted_to(Tensor x, pt2::ScalarType type) {
  x = stored_as(x, type);
  if (type == pt2::ScalarType::bf16) return round_to_bf16(x);
  return type == pt2::ScalarType::f16 ? rounded_to_f16(x) : x;
}

Operand fill_value(Operand value, DType dtype) {
  if (value.tensor) return cast(*value.tensor, dtype);
  using Limits = std::numeric_limits<int32_t>;
  if (dtype == DType::i32 && std::abs(value.number) == 0x1p63)
    value.number = value.number < 0 ? Limits::min() : Limits::max();
  value.dtype = dtype;
  return value;
}

void warn_of_other_dtype(Call& call, pt2::ScalarType type) {
  if (is_floating(type) && type != pt2::ScalarType::f32) {
    call.warn(
        fmt::format("The model has tensors of {}, whose arithmetic lockstep does in torch.float32.", name_of(type)));
  }
}

}  // namespace lockstep::aten
