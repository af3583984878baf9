#pragma once

// What the losses of regressors have in common.

#include <cstdint>

#include "lockstep/objective/loss_options.hpp"

namespace lockstep::losses {

/// An objective whose outputs are the predicted values.
class Regression : public Objective {
 public:
  explicit Regression(const ModelOutline& model) : width_(element_count(model.output_shape())) {}

  PredictionTable prediction_table(const Encoding& encoding) const final;

 protected:
  /// The values in one sample.
  int64_t width() const { return width_; }

 private:
  int64_t width_;
};

}  // namespace lockstep::losses
