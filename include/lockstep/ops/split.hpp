#pragma once

#include <utility>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// (x of any dtype) → its consecutive parts along `axis`, whose `sizes` add up to x's.
/// Its gradient is one `Concat`. With a `Slice` for each part, each part's gradient would be as large as the whole.
struct Split : NamedOp<Split> {
  static constexpr std::string_view name = "split";
  Split(size_t along, std::vector<int64_t> part_sizes) : axis(along), sizes(std::move(part_sizes)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  size_t axis;
  std::vector<int64_t> sizes;
};

std::vector<Tensor> split(Tensor x, int dim, const std::vector<int64_t>& sizes);

}  // namespace lockstep::ops
