#pragma once

// A graph computes in f32, i32 and bool. These stand in for PyTorch's other dtypes.

#include "aten/call.hpp"

namespace lockstep::aten {

/// As a tensor of that dtype would hold it: a narrow integer wraps. Floats are left as they are.
Tensor stored_as(Tensor x, pt2::ScalarType type);
/// As `x.to(type)`, which also rounds to a narrow float.
Tensor converted_to(Tensor x, pt2::ScalarType type);
/// A number or a tensor that is to be written to a tensor of that dtype. `iinfo(int64).min` and `max` become those of
/// i32, and so stay beyond any other value.
Operand fill_value(Operand value, DType dtype);

/// For a call with a result of that dtype: tells of floats other than f32.
void warn_of_other_dtype(Call& call, pt2::ScalarType type);

}  // namespace lockstep::aten
