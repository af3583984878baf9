#include "lockstep/ops/math/einsum.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/reductions.hpp"

namespace lockstep::ops {
namespace {

using Labels = std::vector<int>;

bool has_label(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

Labels labels_in(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return !has_label(others, label); });
  return labels;
}

Labels labels_not_in(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return has_label(others, label); });
  return labels;
}

Labels chained(Labels first, const Labels& second, const Labels& third = {}) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

std::vector<int> dims_of(const Labelled& x, const Labels& labels) {
  std::vector<int> dims;
  for (const int label : labels)
    dims.push_back(static_cast<int>(std::ranges::find(x.labels, label) - x.labels.begin()));
  return dims;
}

// With its axes in the order of `labels`, and one of size 1 for each that it lacks.
Tensor arranged(const Labelled& x, const Labels& labels) {
  Shape shape;
  for (const int dim : dims_of(x, labels)) shape.push_back(dim < x.tensor.dim() ? x.tensor.size(dim) : 1);
  return reshape(permute(x.tensor, dims_of(x, labels_in(labels, x.labels))), shape);
}

Labelled summed_to(const Labelled& x, const Labels& needed) {
  const std::vector<int> dims = dims_of(x, labels_not_in(x.labels, needed));
  return dims.empty() ? x : Labelled{exact_sum(x.tensor, dims), labels_in(x.labels, needed)};
}

// A label that stands twice takes the diagonal of its two axes.
Labelled without_repeats(const Labelled& x) {
  for (int second = 0; second < x.tensor.dim(); ++second) {
    const int first = dims_of(x, {x.labels[second]}).front();
    if (first == second) continue;
    const int64_t size = x.tensor.size(first);
    if (x.tensor.size(second) != size)
      refuse("repeats a subscript for unequal dims of {}", to_string(x.tensor.shape()));
    std::vector<int> order{first, second};
    Shape shape{size * size};
    Labels labels{x.labels[first]};
    for (int dim = 0; dim < x.tensor.dim(); ++dim) {
      if (dim == first || dim == second) continue;
      order.push_back(dim);
      shape.push_back(x.tensor.size(dim));
      labels.push_back(x.labels[dim]);
    }
    return without_repeats({slice(reshape(permute(x.tensor, order), shape), 0, 0, size * size, size + 1), labels});
  }
  return x;
}

class Contraction {
 public:
  Contraction(std::vector<Labelled> factors, Labels result) : factors_(std::move(factors)), result_(std::move(result)) {
    for (Labelled& factor : factors_) {
      factor = without_repeats(factor);
      for (int dim = 0; dim < factor.tensor.dim(); ++dim) note_size(factor.labels[dim], factor.tensor.size(dim));
    }
    for (const int label : result_) {
      if (!sizes_.contains(label) || std::ranges::count(result_, label) > 1) {
        refuse("has a subscript in its result that is repeated, or that no operand has");
      }
    }
    // An axis that broadcasts is as good as none.
    for (Labelled& factor : factors_) {
      for (int dim = factor.tensor.dim(); dim-- > 0;) {
        if (factor.tensor.size(dim) == sizes_.at(factor.labels[dim])) continue;
        factor.tensor = squeeze(factor.tensor, dim);
        factor.labels.erase(factor.labels.begin() + dim);
      }
    }
  }

  Tensor run() && {
    while (factors_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      factors_[first] = product(factors_[first], factors_[second], needed_after(first, second));
      factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(second));
    }
    return arranged(summed_to(factors_.front(), result_), result_);
  }

 private:
  void note_size(int label, int64_t size) {
    int64_t& known = sizes_.emplace(label, size).first->second;
    if (known != size && known != 1 && size != 1) refuse("gives one subscript the sizes {} and {}", known, size);
    if (known == 1) known = size;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  int64_t count_of(const Labels& labels) const { return element_count(shape_of(labels)); }

  Labels needed_after(size_t first, size_t second) const {
    Labels needed = result_;
    for (size_t other = 0; other < factors_.size(); ++other) {
      if (other != first && other != second) needed = chained(needed, factors_[other].labels);
    }
    return needed;
  }

  // The one with the smallest product, since from left to right a product can be far larger than the result.
  std::pair<size_t, size_t> cheapest_pair() const {
    std::pair<size_t, size_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (size_t second = 1; second < factors_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Labels& a = factors_[first].labels;
        const Labels both = chained(a, labels_not_in(factors_[second].labels, a));
        double elements = 1;
        for (const int64_t size : shape_of(labels_in(both, needed_after(first, second))))
          elements *= static_cast<double>(size);
        if (elements >= least) continue;
        least = elements;
        best = {first, second};
      }
    }
    return best;
  }

  // [batch, rows, columns], or if that spares a copy, its transpose.
  std::pair<Tensor, bool> matrices(const Labelled& x, const Labels& batch, Labels rows, Labels columns) const {
    const bool transposed = has_label(rows, x.labels.back());
    if (transposed) std::swap(rows, columns);
    const Tensor ordered = arranged(x, chained(batch, rows, columns));
    if (batch.empty()) return {reshape(ordered, {count_of(rows), count_of(columns)}), transposed};
    return {reshape(ordered, {count_of(batch), count_of(rows), count_of(columns)}), transposed};
  }

  Labelled product(Labelled a, Labelled b, const Labels& needed) const {
    a = summed_to(a, chained(needed, b.labels));
    b = summed_to(b, chained(needed, a.labels));
    const Labels shared = labels_in(a.labels, b.labels);
    const Labels batch = labels_in(shared, needed);
    const Labels inner = labels_not_in(shared, needed);
    const Labels left = labels_not_in(a.labels, shared);
    const Labels right = labels_not_in(b.labels, shared);
    // Outer and dot products gain nothing from a matrix product, which would round their factors in a bf16 run.
    if (count_of(inner) <= 1 || (left.empty() && right.empty()) || a.tensor.dtype() != DType::f32) {
      const Labels all = chained(a.labels, right);
      const Tensor aligned = arranged(b, all);
      return summed_to({arranged(a, all) * aligned, all}, needed);
    }
    const auto [first, a_transposed] = matrices(a, batch, left, inner);
    const auto [second, b_transposed] = matrices(b, batch, inner, right);
    const Labels labels = chained(batch, left, right);
    return {reshape(matmul(first, second, {a_transposed, b_transposed}), shape_of(labels)), labels};
  }

  std::vector<Labelled> factors_;
  Labels result_;
  std::map<int, int64_t> sizes_;
};

// A letter's label is its code. The axes of an ellipsis count up to −1, so that they broadcast from the right.
Labels labels_of(std::string_view subscripts, int ellipsis_dims) {
  const size_t ellipsis = subscripts.find("...");
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const char letter = subscripts[i];
    if (i == ellipsis) {
      for (int label = -ellipsis_dims; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      refuse("has a subscript that is no letter");
    }
  }
  return labels;
}

}  // namespace

Tensor einsum(std::vector<Labelled> factors, const std::vector<int>& result) {
  if (factors.empty()) refuse("has no operands");
  for (const Labelled& factor : factors) {
    if (std::ssize(factor.labels) != factor.tensor.dim()) {
      refuse("needs {} dims, but gets {}", factor.labels.size(), to_string(factor.tensor.shape()));
    }
  }
  return Contraction(std::move(factors), result).run();
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view rest = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(rest, ',') + 1 != std::ssize(operands)) {
    refuse("has an equation that is not for {} operands", operands.size());
  }
  std::vector<Labelled> factors;
  Labels letters;
  int widest_ellipsis = 0;
  for (const Tensor& operand : operands) {
    const std::string_view subscripts = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(subscripts.size() + 1, rest.size()));
    const Labels named = labels_of(subscripts, 0);
    const int ellipsis_dims = operand.dim() - static_cast<int>(named.size());
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_dims);
    letters = chained(letters, named);
    factors.push_back({operand, labels_of(subscripts, ellipsis_dims)});
  }
  if (arrow != std::string::npos) return einsum(std::move(factors), labels_of(text.substr(arrow + 2), widest_ellipsis));

  Labels result = labels_of("...", widest_ellipsis);
  std::ranges::sort(letters);
  for (const int letter : letters) {
    if (std::ranges::count(letters, letter) == 1) result.push_back(letter);
  }
  return einsum(std::move(factors), result);
}

}  // namespace lockstep::ops
