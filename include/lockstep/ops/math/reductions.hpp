#pragma once

// More of PyTorch's reductions, and its scans. No `dims` means all.

#include <functional>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// How many elements go into each result.
int64_t reduced_count(Tensor x, const std::vector<int>& dims);
/// Hands `reduce` a matrix with a row for each result, of which it makes one element each.
Tensor reduce_as_rows(Tensor x, const std::vector<int>& dims, bool keepdim,
                      const std::function<Tensor(Tensor)>& reduce);

// Of integers and bools, these give i32.
Tensor exact_sum(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor exact_amax(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor exact_amin(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor prod(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor cumsum(Tensor x, int dim, bool reverse = false);

Tensor any(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor all(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);

Tensor var(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false, double correction = 1);
Tensor logsumexp(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
/// Of any order, 0 and ±∞ too.
Tensor vector_norm(Tensor x, double order, const std::vector<int>& dims = {}, bool keepdim = false);

/// For each position along `dim`, the elements up to it, joined by an associative `combine(earlier, later)`. It takes
/// log₂ of the size in passes.
Tensor scan(Tensor x, int dim, const std::function<Tensor(Tensor, Tensor)>& combine);

}  // namespace lockstep::ops
