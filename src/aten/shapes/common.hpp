#pragma once

#include "aten/table.hpp"

namespace lockstep::aten {

/// PyTorch lets an op work along dim 0 or -1 of a tensor without axes.
inline Tensor with_an_axis(Tensor x) { return x.dim() == 0 ? unsqueeze(x, 0) : x; }

/// The archive has the result's shape, so the row need not work it out from `-1`s and the like.
inline Tensor as_result(Call& call, Tensor x, size_t result = 0) { return reshape(x, call.result_shape(result)); }

}  // namespace lockstep::aten
