#pragma once

// More of PyTorch's functions that move elements, of any dtype.

#include <cstdint>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

Tensor narrow(Tensor x, int dim, int64_t start, int64_t length);
Tensor select(Tensor x, int dim, int64_t index);
Tensor movedim(Tensor x, const std::vector<int>& source, const std::vector<int>& destination);
Tensor stack(const std::vector<Tensor>& tensors, int dim);
Tensor flip(Tensor x, int dim);
Tensor roll(Tensor x, int64_t shift, int dim);
Tensor repeat(Tensor x, const std::vector<int64_t>& repeats);
Tensor repeat_interleave(Tensor x, int64_t repeats, int dim);
/// Windows along `dim`, whose elements make a new last axis.
Tensor unfold(Tensor x, int dim, int64_t size, int64_t step);
/// `x` with `source` at the positions `start`, `start + step`, ... along `dim`.
Tensor slice_scatter(Tensor x, Tensor source, int dim, int64_t start, int64_t step = 1);

Tensor tril(Tensor x, int64_t diagonal = 0);
Tensor triu(Tensor x, int64_t diagonal = 0);
Tensor diagonal(Tensor x, int64_t offset, int dim1, int dim2);
Tensor diag_embed(Tensor x, int64_t offset, int dim1, int dim2);

/// Each element's position along `dim`: i32, with size 1 on the other axes.
Tensor positions_along(Tensor x, int dim);
/// Of bools, with the classes on a new last axis.
Tensor one_hot(Tensor index, int64_t classes);

/// The straight-through estimator, without its rounding: `value`, whose gradient goes to `source` instead.
Tensor with_gradient_of(Tensor value, Tensor source);

}  // namespace lockstep::ops
