#include "objective/classification.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lockstep/data/encoding.hpp"

namespace lockstep::losses {

std::optional<size_t> likeliest_class(std::span<const float> scores) {
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) return std::nullopt;
  return std::ranges::max_element(scores) - scores.begin();
}

float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

Metric accuracy_of(const ops::LossSums& sums) { return {.name = "accuracy", .value = sums.hits / sums.count}; }

double loss_of_guessing(std::span<const double> truth, std::span<const double> guess,
                        std::span<const int64_t> class_counts) {
  const auto seen = static_cast<double>(std::reduce(class_counts.begin(), class_counts.end(), int64_t{1}));
  double sum = 0;
  for (size_t i = 0; i < truth.size(); ++i) sum -= truth[i] * std::log(guess[i] > 0 ? guess[i] : 0.5 / seen);
  return sum;
}

PredictionTable class_table(const Encoding& encoding, size_t classes,
                            ClassPrediction (*predict)(std::span<const float>)) {
  // A model may have more outputs than its data has classes.
  std::vector<std::string> names = encoding.class_names;
  const std::string_view prefix = names.empty() ? "" : "unused_";
  while (names.size() < classes) names.push_back(fmt::format("{}{}", prefix, names.size()));

  PredictionTable table{.columns = {"prediction"}};
  for (size_t i = 0; i < classes; ++i) table.columns.push_back("p_" + names[i]);
  table.row = [names = std::move(names), predict](std::span<const float> outputs) {
    const auto [likeliest, probabilities] = predict(outputs);
    const bool has_class = likeliest && !std::isnan(probabilities.front());
    PredictionRow row{{.text = has_class ? names[*likeliest] : "", .is_name = true}};
    for (const float probability : probabilities) row.push_back(number_cell(probability));
    return row;
  };
  return table;
}

}  // namespace lockstep::losses
