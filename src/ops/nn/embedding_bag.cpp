#include "lockstep/ops/nn/embedding_bag.hpp"

#include <array>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/constant_folder.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/math/sorting.hpp"
#include "lockstep/ops/nn/padding.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::ops {
namespace {

/// Whether the bags are the rows of a matrix of ids, as PyTorch makes them from an input of two axes.
bool are_even(const Bags& bags, int64_t ids) {
  ConstantFolder folder;
  const FoldedTensor* offsets = folder.fold(bags.offsets);
  if (offsets == nullptr || ids % bags.count != 0) return false;
  const int64_t length = ids / bags.count;
  for (int64_t bag = 0; bag < bags.offsets.numel(); ++bag) {
    if (offsets->at(std::array{bag}) != static_cast<float>(bag * length)) return false;
  }
  return true;
}

/// The maxima of `rows` [ids, width] over runs of equal `owners`, each up to its own row. Each pass doubles the reach.
Tensor running_maxima(Tensor rows, Tensor owners) {
  for (int64_t shift = 1; shift < rows.size(0); shift *= 2) {
    const Tensor earlier = pad_constant(rows, 0, shift, -shift, 0);
    const Tensor is_same_bag = pad_constant(owners, 0, shift, -shift, -1) == owners;
    const Tensor is_larger = earlier >= rows;
    rows = where(logical_and(is_same_bag, logical_or(is_larger, isnan(earlier))), earlier, rows);
  }
  return rows;
}

/// Reduces tensors of [ids, width] to [bags, width]. Even bags need no scatter, and keep the samples apart.
class BagReducer {
 public:
  BagReducer(const Bags& bags, int64_t ids) : count_(bags.count) {
    if (are_even(bags, ids)) return;
    owners_ = unsqueeze(searchsorted(bags.offsets, arange(bags.offsets.graph(), ids), true) - 1, 1);
  }

  Tensor sums(Tensor rows) const {
    return owners_ ? call(ScatterAdd(0, count_), {rows, *owners_}) : sum(by_bag(rows), {1});
  }

  /// The first of equal values gets the gradient.
  Tensor maxima(Tensor rows) const {
    if (!owners_) {
      const Tensor each = by_bag(rows);
      return squeeze(gather(each, 1, argmax(each, 1, true)), 1);
    }
    const Tensor is_last = pad_constant(*owners_, 0, -1, 1, -1) != *owners_;
    return sums(where(is_last, running_maxima(rows, *owners_), 0));
  }

 private:
  Tensor by_bag(Tensor rows) const { return reshape(rows, {count_, -1, rows.size(1)}); }

  int64_t count_;
  std::optional<Tensor> owners_;  ///< Each id's bag, [ids, 1]. None if the bags are even.
};

}  // namespace

Tensor embedding_bag(Tensor ids, Tensor table, const Bags& bags) {
  if (ids.dim() != 1 || bags.offsets.dim() != 1 || bags.count < 1) {
    refuse("cannot put the ids {} in {} bags", to_string(ids.shape()), bags.count);
  }
  if (ids.numel() == 0) return full(ids.graph(), {bags.count, table.size(1)}, 0);
  const BagReducer reducer(bags, ids.numel());
  const bool takes_max = bags.mode == Bags::Mode::max;
  Tensor rows = call(Embedding(), {ids, table});
  if (bags.per_sample_weights) rows = rows * reshape(*bags.per_sample_weights, {-1, 1});
  const Tensor is_member = bags.padding_idx ? unsqueeze(ids, 1) != *bags.padding_idx
                                            : full(ids.graph(), {ids.numel(), 1}, 1, DType::boolean);
  if (bags.padding_idx) rows = where(is_member, rows, takes_max ? -std::numeric_limits<double>::infinity() : 0);
  if (bags.mode == Bags::Mode::sum) return reducer.sums(rows);

  const Tensor members = reducer.sums(cast(is_member, DType::f32));
  const Tensor reduced = takes_max ? reducer.maxima(rows) : reducer.sums(rows);
  return takes_max ? where(members > 0, reduced, 0) : reduced / maximum(members, 1);
}

}  // namespace lockstep::ops
