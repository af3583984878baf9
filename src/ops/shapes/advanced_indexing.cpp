#include <algorithm>
#include <limits>
#include <numeric>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/indexing.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::ops {
namespace {

/// `shape`, with `count` axes from `first` on replaced by `others`.
Shape with_axes_replaced(Shape shape, int first, int count, const Shape& others) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + first + count), others.begin(), others.end());
  return shape;
}

/// Several indices as one, into the indexed axes merged. As in NumPy, those stay where they are if they are
/// neighbours, and else come first.
class MergedIndex {
 public:
  MergedIndex(Tensor x, const Indices& indices) : moved_(x) {
    for (int dim = 0; dim < std::ssize(indices); ++dim) {
      if (indices[dim]) dims_.push_back(static_cast<int>(x.axis(dim)));
    }
    if (dims_.empty()) refuse("has no index");
    const bool are_neighbours = dims_.back() - dims_.front() + 1 == std::ssize(dims_);
    places_.resize(dims_.size());
    std::iota(places_.begin(), places_.end(), are_neighbours ? dims_.front() : 0);
    moved_ = movedim(x, dims_, places_);
    for (const int dim : dims_) add(*indices[dim], x.size(dim));
  }

  int dim() const { return places_.front(); }
  Tensor positions() const { return *positions_; }
  Tensor merged() const { return reshape(moved_, shape_with({size_})); }
  Tensor unmerged(Tensor x) const { return movedim(reshape(x, moved_.shape()), places_, dims_); }
  Shape shape_with(const Shape& axes) const {
    return with_axes_replaced(moved_.shape(), dim(), static_cast<int>(dims_.size()), axes);
  }

 private:
  void add(Tensor index, int64_t size) {
    if (index.dtype() != DType::i32) refuse("takes a mask only as the lone index of a write\n  Use torch.where.");
    size_ = element_count({size_, size});
    if (size_ > std::numeric_limits<int32_t>::max()) refuse("indexes more than 2³¹ elements");
    index = wrap_index(index, size);
    if (dims_.size() == 1) {
      positions_ = index;
      return;
    }
    // A position stays negative once an index is out of range.
    const Tensor is_inside = logical_and(index >= 0, index < size);
    positions_ = where(is_inside, positions_ ? maximum(*positions_, -1) * size + index : index, -1);
  }

  std::vector<int> dims_;
  std::vector<int> places_;
  Tensor moved_;
  int64_t size_ = 1;
  std::optional<Tensor> positions_;
};

/// With size 1 on the axes that it lacks in front, and without those of size 1 that it has too many.
Tensor values_of_rank(Tensor values, int rank) {
  while (values.dim() > rank && values.size(0) == 1) values = squeeze(values, 0);
  while (values.dim() < rank) values = unsqueeze(values, 0);
  return values;
}

Tensor put_by_mask(Tensor x, int dim, Tensor mask, Tensor values, bool accumulate) {
  Shape covered(x.dim(), 1);
  for (int axis = 0; axis < mask.dim(); ++axis) {
    if (x.size(dim + axis) != mask.size(axis)) refuse("has a mask that does not fit {}", to_string(x.shape()));
    covered[dim + axis] = mask.size(axis);
  }
  values = values_of_rank(values, x.dim() - mask.dim() + 1);
  if (values.size(dim) == 0) return x;
  if (values.size(dim) == 1) {
    values = reshape(values, with_axes_replaced(values.shape(), dim, 1, Shape(mask.dim(), 1)));
  } else {
    const Tensor ranks = cumsum(cast(reshape(mask, {-1}), DType::i32), 0);
    values = index_select(values, dim, reshape(maximum(ranks - 1, 0), mask.shape()));
  }
  return where(reshape(mask, covered), accumulate ? x + values : values, x);
}

}  // namespace

Tensor wrap_index(Tensor index, int64_t size) { return where(index < 0, index + size, index); }

Tensor index(Tensor x, const Indices& indices) {
  const MergedIndex merged(x, indices);
  return index_select(merged.merged(), merged.dim(), merged.positions());
}

Tensor index_put(Tensor x, const Indices& indices, Tensor values, bool accumulate) {
  values = cast(values, x.dtype());
  const auto is_given = [](const std::optional<Tensor>& entry) { return entry.has_value(); };
  const auto first = std::ranges::find_if(indices, is_given);
  if (std::ranges::count_if(indices, is_given) == 1 && (*first)->dtype() == DType::boolean) {
    return put_by_mask(x, static_cast<int>(first - indices.begin()), **first, values, accumulate);
  }

  const MergedIndex merged(x, indices);
  const Tensor positions = merged.positions();
  if (values.numel() == 1 && !accumulate) {
    return merged.unmerged(index_copy(merged.merged(), merged.dim(), positions, reshape(values, {})));
  }
  const Shape picked = merged.shape_with(positions.shape());
  values = expand(values_of_rank(values, static_cast<int>(picked.size())), picked);
  values = reshape(values, merged.shape_with({positions.numel()}));
  return merged.unmerged(accumulate ? index_reduce(merged.merged(), merged.dim(), positions, values, {})
                                    : index_copy(merged.merged(), merged.dim(), positions, values));
}

}  // namespace lockstep::ops
