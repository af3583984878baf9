#pragma once

// With `Elementwise` and `Reshape`, these are the primitives, which every back end has. Any other op can be written in
// them, and so are their gradients. They are kept narrow, so that their kernels are short: write graphs with `Tensor`,
// whose functions are as general as PyTorch's.
//
// In a bf16 run, only `Matmul` rounds. The others may read bf16, but compute in fp32, and give bf16 only where that
// changes nothing: as a copy of bf16, or to readers that would round it anyway.

#include <cstddef>
#include <utility>

#include "lockstep/core/host_device.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

inline constexpr size_t max_rank = 8;

/// Refuses more axes than `max_rank`, so that no primitive's kernel sees them.
void check_rank(const Shape& shape);

/// A row-major tensor as three axes, of which an op works along the middle one.
struct AxisSplit {
  /// A line is the elements along the middle axis, which lie `inner` apart.
  LOCKSTEP_HOST_DEVICE int64_t lines() const { return outer * inner; }
  LOCKSTEP_HOST_DEVICE int64_t start_of(int64_t line) const { return (line / inner * size * inner) + (line % inner); }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

/// The middle is `count` axes from `axis` on.
AxisSplit split_at(const Shape& shape, size_t axis, size_t count = 1);

enum class ReduceOp { sum, max };

/// (x) → its sum or its maximum over `count` axes from `axis` on, which are left with size 1. A NaN is the maximum.
/// It takes f32, or i32, whose sums wrap.
struct Reduce : NamedOp<Reduce> {
  static constexpr std::string_view name = "reduce";
  Reduce(ReduceOp how, size_t first_axis, size_t axes = 1) : op(how), axis(first_axis), count(axes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  ReduceOp op;
  size_t axis;
  size_t count;
};

/// (x, f32 or i32) → its running sums along `axis`, each with the element at its own place.
struct Cumsum : NamedOp<Cumsum> {
  static constexpr std::string_view name = "cumsum";
  explicit Cumsum(size_t along, bool from_the_end = false) : axis(along), reverse(from_the_end) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
  bool reverse;
};

/// (x, f32 or i32) → i32: the positions of the first `count` elements along `axis` in sorted order. Equal ones keep
/// their order, and a NaN is the largest.
struct Argsort : NamedOp<Argsort> {
  static constexpr std::string_view name = "argsort";
  Argsort(size_t along, int64_t first, bool largest_first) : axis(along), count(first), descending(largest_first) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  size_t axis;
  int64_t count;
  bool descending;
};

/// (a [..., m, k], b [..., k, n]) → a·b [..., m, n]. The leading axes are equal, and there may be none. A transposed
/// factor comes with its last two axes swapped. It takes its factors in the back end's precision.
struct Matmul : NamedOp<Matmul> {
  static constexpr std::string_view name = "matmul";
  explicit Matmul(bool a_transposed = false, bool b_transposed = false)
      : transpose_a(a_transposed), transpose_b(b_transposed) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;

  struct Sizes {
    int64_t batch;
    int64_t m;
    int64_t n;
    int64_t k;
  };
  Sizes sizes(std::span<const TensorType> inputs) const;

  bool transpose_a;
  bool transpose_b;
};

/// (x of any dtype) → a copy whose axis i is x's axis `axes[i]`.
struct Permute : NamedOp<Permute> {
  static constexpr std::string_view name = "permute";
  explicit Permute(std::vector<size_t> order) : axes(std::move(order)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  std::vector<size_t> axes;
};

/// (x of any dtype) → a copy of its `size` positions `begin`, `begin + step`, ... along `axis`.
struct Slice : NamedOp<Slice> {
  static constexpr std::string_view name = "slice";
  Slice(size_t along, int64_t first, int64_t count, int64_t stride = 1)
      : axis(along), begin(first), size(count), step(stride) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
  int64_t begin;
  int64_t size;
  int64_t step;  ///< At least 1.
};

/// (x of any dtype) → `size` positions along `axis`, with x's at `begin`, `begin + step`, ... and zeros at the others.
struct Pad : NamedOp<Pad> {
  static constexpr std::string_view name = "pad";
  Pad(size_t along, int64_t first, int64_t padded_size, int64_t stride = 1)
      : axis(along), begin(first), size(padded_size), step(stride) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
  int64_t begin;
  int64_t size;
  int64_t step;  ///< At least 1.
};

/// (x of any dtype [outer, size, inner], index i32 [outer or 1, count, inner or 1]) → y [outer, count, inner], where
/// y[o, c, i] = x[o, index[o, c, i], i]. Both have one rank, and are split at `axis`. An index out of range, as any
/// negative one is, reads nothing: it gives a NaN, or 0 where x holds no floats.
struct Gather : NamedOp<Gather> {
  static constexpr std::string_view name = "gather";
  explicit Gather(size_t along) : axis(along) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
};

/// (x [outer, count, inner], an index as `Gather` takes it) → y [outer, size, inner], which is 0 but for
/// y[o, index[o, c, i], i] += x[o, c, i], in a fixed order. An index out of range adds nothing.
struct ScatterAdd : NamedOp<ScatterAdd> {
  static constexpr std::string_view name = "scatter_add";
  ScatterAdd(size_t along, int64_t result_size) : axis(along), size(result_size) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
  int64_t size;
};

/// (x) → its softmax along `axis`, or the logarithm of that. As in PyTorch, a line is all NaN if it has a NaN or +∞,
/// or nothing but −∞.
struct Softmax : NamedOp<Softmax> {
  static constexpr std::string_view name = "softmax";
  explicit Softmax(size_t along, bool logarithm = false) : axis(along), log(logarithm) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  size_t axis;
  bool log;
};

/// () → a tensor that is known when the graph is built.
struct Constant : NamedOp<Constant> {
  static constexpr std::string_view name = "constant";
  Constant(TensorType result, std::span<const std::byte> elements)
      : type(std::move(result)), bytes(elements.begin(), elements.end()) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  TensorType type;
  std::vector<std::byte> bytes;  ///< Row-major.
};

}  // namespace lockstep::ops
