#include <algorithm>
#include <limits>
#include <numeric>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/loss.hpp"

namespace lockstep::ops {
namespace {

Tensor with_classes_last(Tensor logits) {
  if (logits.dim() <= 2) return logits;
  std::vector<int> dims(logits.dim());
  std::iota(dims.begin(), dims.end(), 0);
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return permute(logits, dims);
}

}  // namespace

Tensor cross_entropy(Tensor logits, Tensor labels, const ClassIndexOptions& options) {
  Shape samples = logits.shape();
  const int class_dim = logits.dim() > 1 ? 1 : 0;
  const int64_t classes = logits.size(class_dim);
  samples.erase(samples.begin() + class_dim);
  if (logits.dtype() != DType::f32 || classes == 0 || labels.type() != TensorType{samples, DType::i32}) {
    refuse("needs a row of scores for each label, but gets {} and {}", to_string(logits.type()),
           to_string(labels.type()));
  }
  const bool is_image = logits.dim() == 4;
  const CrossEntropy op({.label_smoothing = options.label_smoothing,
                         .ignore_index = options.ignore_index,
                         .channels_are_classes = is_image},
                        options.expects_backward);

  // The kernels trust their labels, which here come from the model itself.
  const Tensor from_first = labels >= 0;
  const Tensor is_class = logical_and(from_first, labels < classes);
  const Tensor trusted = where(is_class, labels, options.ignore_index);
  const Tensor terms = call(op, {is_image ? logits : with_classes_last(logits), trusted});
  const Tensor losses =
      where(is_class, reshape(slice(terms, 1, 0, 1), samples), std::numeric_limits<float>::quiet_NaN());
  // A mean over no labels sends back an infinite gradient, which must not reach the ignored ones.
  return where(labels == options.ignore_index, 0, losses);
}

}  // namespace lockstep::ops
