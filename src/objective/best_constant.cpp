#include "objective/best_constant.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace lockstep::losses {
namespace {

constexpr int64_t most_values = 1 << 20;

// Steps of the golden ratio spread evenly, yet fall in with no period of the data, such as an image's width.
double spread(int64_t index) { return std::fmod(static_cast<double>(index) * std::numbers::phi, 1); }

std::vector<size_t> choose_elements(int64_t width, int64_t samples) {
  constexpr int64_t fewest = 256;
  const int64_t count = std::min(width, std::max(fewest, most_values / samples));
  std::vector<size_t> elements(count);
  for (int64_t i = 0; i < count; ++i)
    elements[i] = count == width ? i : static_cast<size_t>(spread(i) * static_cast<double>(width));
  return elements;
}

int64_t visited_samples(const Dataset& data) {
  return std::min(data.size(), data.source().info().representative_samples);
}

}  // namespace

BestConstant::BestConstant(const Dataset& train, std::function<double(double)> cost)
    : cost_(std::move(cost)), elements_(choose_elements(train.spec().target().elements(), visited_samples(train))) {
  const Columns columns = read(train, train.targets().outliers.sample_ids);
  for (const std::vector<float>& values : columns) answers_.push_back(best_answer(values));
  training_loss_ = mean_cost(columns);
}

double BestConstant::loss_on(const Dataset& data) const { return mean_cost(read(data, {})); }

BestConstant::Columns BestConstant::read(const Dataset& data, std::span<const int64_t> left_out) const {
  const double fraction = most_values / static_cast<double>(visited_samples(data) * std::ssize(elements_));
  Columns columns(elements_.size());
  for_each_target(data, [&](int64_t id, std::span<const float> target) {
    if (spread(id) >= fraction || std::ranges::count(left_out, id) > 0) return;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (const float value = target[elements_[i]]; std::isfinite(value)) columns[i].push_back(value);
    }
  });
  return columns;
}

double BestConstant::total_cost(std::span<const float> values, double answer) const {
  double total = 0;
  for (const float value : values) total += cost_(answer - value);
  return total;
}

// A golden-section search, which ends within a float's precision of the values' range.
double BestConstant::best_answer(std::span<const float> values) const {
  if (values.empty()) return 0;
  constexpr int rounds = 36;
  constexpr double golden_cut = 2 - std::numbers::phi;
  double near = std::ranges::min(values);
  double far = std::ranges::max(values);
  double best = std::lerp(near, far, golden_cut);
  double least = total_cost(values, best);
  for (int round = 0; round < rounds; ++round) {
    const double trial = std::lerp(best, far, golden_cut);
    if (const double cost = total_cost(values, trial); cost < least) {
      near = std::exchange(best, trial);
      least = cost;
    } else {
      far = std::exchange(near, trial);
    }
  }
  return best;
}

double BestConstant::mean_cost(const Columns& columns) const {
  double total = 0;
  size_t count = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    total += total_cost(columns[i], answers_[i]);
    count += columns[i].size();
  }
  return total / static_cast<double>(std::max<size_t>(count, 1));
}

}  // namespace lockstep::losses
