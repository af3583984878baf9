#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "lockstep/data/dataset.hpp"

namespace lockstep::losses {

/// For each element of a target, the answer that costs least whatever the input: under L1, the median.
/// Of large data it looks at about a million values, and so perhaps at only some of the elements.
class BestConstant {
 public:
  /// `cost` is a convex function of the error. Outliers are left out, as they are of the variance.
  BestConstant(const Dataset& train, std::function<double(double)> cost);

  double training_loss() const { return training_loss_; }
  double loss_on(const Dataset& data) const;

 private:
  /// The finite values of each of `elements_`.
  using Columns = std::vector<std::vector<float>>;

  Columns read(const Dataset& data, std::span<const int64_t> left_out) const;
  double total_cost(std::span<const float> values, double answer) const;
  double best_answer(std::span<const float> values) const;
  double mean_cost(const Columns& columns) const;

  std::function<double(double)> cost_;
  std::vector<size_t> elements_;
  std::vector<double> answers_;
  double training_loss_ = 0;
};

}  // namespace lockstep::losses
