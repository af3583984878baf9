#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep {

enum class LossKind { cross_entropy, mse, bce_with_logits, negative_sampling };

struct Loss {
  LossKind kind = LossKind::cross_entropy;
  std::string type;
  bool takes_classes = true;  ///< Its targets are class labels, not values.
  double label_smoothing = 0;
  std::vector<double> class_weights;  ///< Empty for none. A `Model` fills in balanced ones.
  bool balanced = false;

  /// (the model's output, the targets) → (the loss terms, and if asked the gradient by the output)
  std::shared_ptr<const Op> op(bool with_gradient) const;
};

Loss read_loss(const Section& section, std::string_view required = "");

}  // namespace lockstep
