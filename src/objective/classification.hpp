#pragma once

// What the losses of classifiers have in common.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/objective/objective.hpp"

namespace lockstep::losses {

inline constexpr const char* entropy_name = "the entropy of the classes";

/// As for the accuracy, the first of equal scores wins, and scores with a NaN give no class.
std::optional<size_t> likeliest_class(std::span<const float> scores);

float sigmoid(float logit);

Metric accuracy_of(const ops::LossSums& sums);

/// The cross-entropy of always answering with the fractions `guess`, where the classes have the fractions `truth`. A
/// class that training never had is taken to have occurred half a time among its `class_counts`.
double loss_of_guessing(std::span<const double> truth, std::span<const double> guess,
                        std::span<const int64_t> class_counts);

struct ClassPrediction {
  std::optional<size_t> likeliest;
  std::vector<float> probabilities;
};

/// The likeliest class by its name, and then each class's probability.
PredictionTable class_table(const Encoding& encoding, size_t classes,
                            ClassPrediction (*predict)(std::span<const float>));

}  // namespace lockstep::losses
