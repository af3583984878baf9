#pragma once

// PyTorch's functions that read and write by indices, which are i32. Where PyTorch raises an error for an index out of
// range, floats become NaN here, so that the guards see it. Of several writes to one element, the last one stays.

#include <optional>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// How `scatter_reduce` joins what is written to one element. Sums of integers are exact up to 2²⁴, and products up to
/// 2¹⁶.
struct ScatterReduction {
  enum class Kind { sum, prod, mean, amax, amin };

  Kind kind = Kind::sum;
  bool include_self = true;
};

Tensor scatter(Tensor x, int dim, Tensor index, Operand source);
Tensor scatter_reduce(Tensor x, int dim, Tensor index, Tensor source, ScatterReduction reduction);

// Their index has one axis.
Tensor index_copy(Tensor x, int dim, Tensor index, Operand source);
Tensor index_reduce(Tensor x, int dim, Tensor index, Tensor source, ScatterReduction reduction);

/// Negative ones count from the end, as in Python.
Tensor wrap_index(Tensor index, int64_t size);

/// One for each of the first axes, with none for `:`.
using Indices = std::vector<std::optional<Tensor>>;

/// `x[indices]`
Tensor index(Tensor x, const Indices& indices);
/// `x[indices] = values`, or `+=`. A lone index may be a mask of bools.
Tensor index_put(Tensor x, const Indices& indices, Tensor values, bool accumulate);

}  // namespace lockstep::ops
