#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/indexing.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/sorting.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/scatter.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::ops {
namespace {

/// Writes into `x` along one axis. The index has the source's shape, or else size 1 on the other axes.
class ScatterWriter {
 public:
  ScatterWriter(Tensor x, size_t axis, Tensor index) : x_(x), dim_(static_cast<int>(axis)), index_(index) {
    if (index.dtype() != DType::i32) refuse("needs an index of integers, but gets {}", to_string(index.type()));
  }

  Tensor overwrite(const Operand& source) const {
    return call(Scatter(dim_),
                {x_, source.tensor ? *source.tensor : full(x_.graph(), {}, source.number, source.dtype), index_});
  }

  Tensor reduce(Tensor source, ScatterReduction reduction) const {
    return call(Scatter(dim_, reduction), {x_, source, index_});
  }

  // What `Scatter` is made of.
  Tensor overwritten(Tensor source) const {
    const Tensor is_written = counts() > 0;
    if (source.dim() == 0) return checked(where(is_written, source, x_));
    const Tensor values = fitted(source);
    const Tensor result = where(is_written, last_written(values, index_), x_);
    if (result.dtype() != DType::f32) return result;
    // PyTorch gives a gradient also to what is overwritten.
    return checked(with_gradient_of(result, where(is_written, sums(values, index_), x_)));
  }

  Tensor reduced(Tensor source, ScatterReduction reduction) const {
    using Kind = ScatterReduction::Kind;
    source = fitted(source);
    if (reduction.kind == Kind::prod) {
      return checked((reduction.include_self ? x_ : where(counts() > 0, 1, x_)) * products(source));
    }
    if (reduction.kind == Kind::amax) return checked(largest(x_, source, reduction.include_self));
    if (reduction.kind == Kind::amin) return checked(-largest(-x_, -source, reduction.include_self));
    const Tensor total = (reduction.include_self ? x_ : where(counts() > 0, 0, x_)) + exact_sums(source);
    if (reduction.kind == Kind::sum) return checked(total);
    const Tensor terms = reduction.include_self ? counts() + 1 : maximum(counts(), 1);
    return checked(x_.dtype() == DType::f32 ? total / terms : floor_divide(total, cast(terms, DType::i32)));
  }

 private:
  Tensor fitted(Tensor source) const {
    Shape shape = x_.shape();
    shape[dim_] = index_.size(dim_);
    if (source.shape() != shape)
      refuse("needs a source of {}, but gets {}", to_string(shape), to_string(source.shape()));
    return cast(source, x_.dtype());
  }

  Tensor sums(Tensor terms, Tensor index) const {
    return call(ScatterAdd(dim_, x_.size(dim_)), {cast(terms, DType::f32), index});
  }

  /// The primitive adds floats, which hold only 24 bits, so integers are added byte by byte.
  Tensor exact_sums(Tensor terms) const {
    if (terms.dtype() != DType::i32) return cast(sums(terms, index_), terms.dtype());
    Tensor total = full_like(x_, 0);
    for (const int32_t unit : {1 << 24, 1 << 16, 1 << 8, 1}) {
      const Tensor digits = trunc_divide(terms, unit);
      terms = terms - (digits * unit);
      total = total + (cast(sums(digits, index_), DType::i32) * unit);
    }
    return total;
  }

  Tensor counts() const { return sums(full_like(index_, 1), index_); }

  /// By logarithms. A lone zero stays a factor, since it has a gradient.
  Tensor products(Tensor factors) const {
    if (factors.dtype() == DType::i32) refuse("cannot multiply integers exactly\n  Convert them with .float().");
    const Tensor is_zero = factors == 0;
    const Tensor zeros = sums(is_zero, index_);
    const Tensor negatives = sums(factors < 0, index_);
    const Tensor of_zeros = where(zeros == 1, sums(where(is_zero, factors, 0), index_), zeros == 0);
    const Tensor magnitude = exp(sums(log(where(is_zero, 1, abs(factors))), index_));
    const Tensor product = where(floor(negatives / 2) * 2 == negatives, magnitude, -magnitude) * of_zeros;
    return factors.dtype() == DType::f32 ? product : cast(floor(product + 0.5), factors.dtype());
  }

  Tensor checked(Tensor result) const {
    if (result.dtype() != DType::f32) return result;
    const Tensor is_outside = logical_or(index_ < 0, index_ >= x_.size(dim_));
    return where(amax(is_outside, {dim_}, true) > 0, std::numeric_limits<float>::quiet_NaN(), result);
  }

  /// For each element of `x`, the last of the `values` that is meant for it, or any if there is none.
  Tensor last_written(Tensor values, Tensor index) const {
    const int64_t count = index.size(dim_);
    constexpr int64_t most = int64_t{1} << std::numeric_limits<float>::digits;
    if (count > most) refuse("writes at most {} elements along a dim, but gets {}", most, count);
    // After a stable sort, the last writer of each element ends a run. With the others gone, adding overwrites.
    const Tensor order = argsort(index, dim_);
    const Tensor targets = gather(index, dim_, order);
    const Tensor is_last = targets != pad(slice(targets, dim_, 1, count) + 1, dim_, 0, 1) - 1;
    return call(Gather(dim_), {values, cast(sums(order, where(is_last, targets, -1)), DType::i32)});
  }

  Tensor largest(Tensor x, Tensor source, bool include_self) const {
    const Tensor index = expand(index_, source.shape());
    const Tensor order = argsort(source, dim_);
    const Tensor best = last_written(gather(source, dim_, order), gather(index, dim_, order));
    const Tensor is_written = counts() > 0;
    const Tensor result = detach(where(is_written, include_self ? maximum(x, best) : best, x));
    if (result.dtype() != DType::f32) return result;

    // Ties share the gradient. PyTorch counts `x` among them even where it is left out.
    const Tensor source_wins = source == gather(result, dim_, index);
    const Tensor self_wins = x == result;
    const Tensor own = where(include_self ? self_wins : logical_not(is_written), x, 0);
    const Tensor winners = maximum(sums(source_wins, index) + self_wins, 1);
    return with_gradient_of(result, (own + sums(where(source_wins, source, 0), index)) / winners);
  }

  Tensor x_;
  int dim_;
  Tensor index_;
};

/// As in PyTorch, a scatter's index may be smaller than its source and than `x`, of which it then sees the start.
template <typename Write>
Tensor scatter_into_start(Tensor x, size_t axis, Tensor index, const Write& write, int from_dim = 0) {
  if (index.numel() == 0) return x;
  if (index.dim() != x.dim())
    refuse("has an index {} that does not fit {}", to_string(index.shape()), to_string(x.shape()));
  for (int dim = from_dim; dim < x.dim(); ++dim) {
    if (x.axis(dim) == axis || index.size(dim) == x.size(dim)) continue;
    return slice_scatter(x, scatter_into_start(narrow(x, dim, 0, index.size(dim)), axis, index, write, dim + 1), dim,
                         0);
  }
  return write(ScatterWriter(x, axis, index));
}

Tensor start_of_source(Tensor source, Tensor index) {
  for (int dim = 0; dim < source.dim(); ++dim) source = narrow(source, dim, 0, index.size(dim));
  return source;
}

ScatterWriter writer_of_slices(Tensor x, int dim, Tensor index) {
  Shape along(x.dim(), 1);
  along[x.axis(dim)] = index.numel();
  return {x, x.axis(dim), reshape(index, along)};
}

}  // namespace

std::vector<Tensor> Scatter::forward(std::span<const Tensor> inputs) const {
  const ScatterWriter writer(inputs[0], axis, inputs[2]);
  return {reduction ? writer.reduced(inputs[1], *reduction) : writer.overwritten(inputs[1])};
}

Tensor scatter(Tensor x, int dim, Tensor index, Operand source) {
  return scatter_into_start(x, x.axis(dim), index, [&](const ScatterWriter& writer) {
    return writer.overwrite(source.tensor ? start_of_source(*source.tensor, index) : source);
  });
}

Tensor scatter_reduce(Tensor x, int dim, Tensor index, Tensor source, ScatterReduction reduction) {
  return scatter_into_start(x, x.axis(dim), index, [&](const ScatterWriter& writer) {
    return writer.reduce(start_of_source(source, index), reduction);
  });
}

Tensor index_copy(Tensor x, int dim, Tensor index, Operand source) {
  return index.numel() == 0 ? x : writer_of_slices(x, dim, index).overwrite(source);
}

Tensor index_reduce(Tensor x, int dim, Tensor index, Tensor source, ScatterReduction reduction) {
  return index.numel() == 0 ? x : writer_of_slices(x, dim, index).reduce(source, reduction);
}

}  // namespace lockstep::ops
