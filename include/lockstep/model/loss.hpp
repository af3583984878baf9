#pragma once

#include <memory>
#include <string>

#include "lockstep/core/config.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep {

struct Loss {
  std::string type;
  bool takes_classes = true;  ///< Its targets are class labels, not values.
  double label_smoothing = 0;
  std::shared_ptr<const Op> op;
  std::shared_ptr<const Op> op_with_gradient;
};

Loss read_loss(const Section& loss);

}  // namespace lockstep
