#include "data/pipeline/target_summary.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/pipeline/outliers.hpp"

namespace lockstep {
namespace {

TargetSummary summarize_classes(const Dataset& dataset, int64_t samples) {
  // No model has more outputs, so a label beyond is refused later and need not be counted.
  constexpr int32_t most_counted = 1 << 22;
  TargetSummary summary{.lowest = {.label = std::numeric_limits<int32_t>::max()},
                        .highest = {.label = std::numeric_limits<int32_t>::min()}};
  std::vector<int64_t>& counts = summary.class_counts;
  std::vector<int32_t> labels(dataset.spec().target().elements());
  for (int64_t index = 0; index < samples; ++index) {
    const int64_t id = dataset.sample_id(index);
    dataset.source().read_target(id, std::as_writable_bytes(std::span(labels)));
    for (const int32_t label : labels) {
      if (dataset.target_request().ignores(label)) {
        ++summary.ignored;
        continue;
      }
      if (label < summary.lowest.label) summary.lowest = {.label = label, .sample_id = id};
      if (label > summary.highest.label) summary.highest = {.label = label, .sample_id = id};
      if (label < 0 || label >= most_counted) continue;
      if (label >= std::ssize(counts)) counts.resize(label + 1);
      ++counts[label];
    }
  }
  if (summary.lowest.label > summary.highest.label) summary.lowest = summary.highest = {};
  return summary;
}

TargetSummary summarize_probabilities(const Dataset& dataset, int64_t samples) {
  TargetSummary summary{.class_counts = {0, 0}};
  std::vector<float> target(dataset.spec().target().elements());
  std::vector<double> sums(target.size());
  for (int64_t index = 0; index < samples; ++index) {
    const int64_t id = dataset.sample_id(index);
    dataset.source().read_target(id, std::as_writable_bytes(std::span(target)));
    for (size_t i = 0; i < target.size(); ++i) {
      if (!std::isfinite(target[i])) continue;
      if (target[i] < 0 || target[i] > 1) {
        refuse(
            "{}: sample {} has the label {}, but \"{}\" takes labels from 0 to 1.\n"
            "  Save 0 for no and 1 for yes. For more than two classes, set \"loss.type\" to \"cross_entropy\".",
            dataset.source().info().targets_name, id, target[i], dataset.target_request().asked_by);
      }
      sums[i] += target[i];
      ++summary.class_counts[target[i] > 0.5F ? 1 : 0];
    }
  }
  summary.lowest.label = summary.class_counts[0] > 0 ? 0 : 1;
  summary.highest.label = summary.class_counts[1] > 0 ? 1 : 0;
  for (const double sum : sums) summary.means.push_back(sum / static_cast<double>(samples));
  return summary;
}

/// Welford's method, which stays accurate when the mean dwarfs the spread.
struct RunningVariance {
  double count = 0;
  double mean = 0;
  double squared_deviations = 0;
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -std::numeric_limits<double>::infinity();

  void add(double value) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
    const double deviation = value - mean;
    mean += deviation / ++count;
    squared_deviations += deviation * (value - mean);
  }
};

/// Calls `visit(id, element, value)` for each finite value of the first `samples` targets.
template <typename Visit>
void for_each_value(const Dataset& dataset, int64_t samples, const Visit& visit) {
  std::vector<float> target(dataset.spec().target().elements());
  for (int64_t index = 0; index < samples; ++index) {
    const int64_t id = dataset.sample_id(index);
    dataset.source().read_target(id, std::as_writable_bytes(std::span(target)));
    for (size_t i = 0; i < target.size(); ++i) {
      if (std::isfinite(target[i])) visit(id, i, target[i]);
    }
  }
}

// Whether some element of these samples' input lies beyond that of all the others, by more than the others' whole
// range.
bool input_sets_apart(const Dataset& dataset, size_t field, int64_t samples, std::span<const FarValue> apart) {
  const TensorType& type = dataset.spec().fields[field].type;
  if (type.dtype != DType::f32) return false;
  std::vector<float> input(type.elements());
  const auto take_in = [&](int64_t id, std::vector<RunningVariance>& elements) {
    dataset.source().read_field(id, field, std::as_writable_bytes(std::span(input)));
    for (size_t i = 0; i < input.size(); ++i) {
      if (std::isfinite(input[i])) elements[i].add(input[i]);
    }
  };
  std::vector<RunningVariance> theirs(input.size());
  std::vector<RunningVariance> others(input.size());
  for (const FarValue& one : apart) take_in(one.id, theirs);
  std::vector<size_t> telling;
  for (size_t i = 0; i < input.size(); ++i) {
    if (theirs[i].count > 0) telling.push_back(i);
  }
  for (int64_t index = 0; index < samples && !telling.empty(); ++index) {
    const int64_t id = dataset.sample_id(index);
    if (std::ranges::count(apart, id, &FarValue::id) > 0) continue;
    take_in(id, others);
    std::erase_if(telling, [&](size_t i) {
      const double gap = std::max(theirs[i].lowest - others[i].highest, others[i].lowest - theirs[i].highest);
      return gap <= others[i].highest - others[i].lowest;
    });
  }
  return !telling.empty();
}

// Each sample counts by its farthest element, since the columns may differ in scale.
TargetOutliers find_outliers(const Dataset& dataset, int64_t samples) {
  std::vector<Centre> centres(dataset.spec().target().elements());
  for_each_value(dataset, std::min<int64_t>(samples, Centre::enough),
                 [&](int64_t /*id*/, size_t element, float value) { centres[element].add(value); });
  FarthestValues farthest;
  for_each_value(dataset, samples, [&](int64_t id, size_t element, float value) {
    farthest.add({.id = id, .value = value, .distance = std::abs(value - centres[element].value())});
  });
  const std::span<const FarValue> far = farthest.outliers_among(samples);
  // A typing error strikes a row like any other, whereas a lone fire has an input that says so.
  const bool may_be_explained = !far.empty() && farthest.may_be_explained(far.size());
  for (size_t field = 0; may_be_explained && field < dataset.spec().inputs().size(); ++field) {
    if (input_sets_apart(dataset, field, samples, far)) return {};
  }
  TargetOutliers outliers;
  for (const FarValue& one : far) {
    if (outliers.sample_ids.empty()) outliers.farthest = one.value;
    outliers.sample_ids.push_back(one.id);
  }
  return outliers;
}

bool is_outlier(const TargetSummary& summary, int64_t id) {
  return std::ranges::count(summary.outliers.sample_ids, id) > 0;
}

// The guards measure losses against this variance, and one outlier would make up all of it.
TargetSummary summarize_values(const Dataset& dataset, int64_t samples) {
  TargetSummary summary;
  if (!dataset.target_request().as_given) summary.outliers = find_outliers(dataset, samples);
  std::vector<RunningVariance> elements(dataset.spec().target().elements());
  for_each_value(dataset, samples, [&](int64_t id, size_t element, float value) {
    if (summary.outliers.sample_ids.empty() || !is_outlier(summary, id)) elements[element].add(value);
  });
  double count = 0;
  double squared_deviations = 0;
  for (const RunningVariance& element : elements) {
    count += element.count;
    squared_deviations += element.squared_deviations;
    summary.means.push_back(element.mean);
    summary.reach = std::max({summary.reach, element.highest - element.mean, element.mean - element.lowest});
  }
  summary.variance = squared_deviations / std::max(count, 1.0);
  return summary;
}

int64_t representative_samples(const Dataset& dataset) {
  return std::min(dataset.size(), dataset.source().info().representative_samples);
}

}  // namespace

TargetSummary summarize_targets(const Dataset& dataset) {
  const TargetRequest& request = dataset.target_request();
  if (!dataset.spec().has_target() || request.type == TargetRequest::Type::none) return {};
  const int64_t samples = representative_samples(dataset);
  if (request.wants_classes()) return summarize_classes(dataset, samples);
  return request.probabilities ? summarize_probabilities(dataset, samples) : summarize_values(dataset, samples);
}

void for_each_target(const Dataset& dataset,
                     const std::function<void(int64_t id, std::span<const float> target)>& visit) {
  expect(dataset.spec().target().dtype == DType::f32, "the targets are values");
  std::vector<float> target(dataset.spec().target().elements());
  for (int64_t index = 0; index < representative_samples(dataset); ++index) {
    const int64_t id = dataset.sample_id(index);
    dataset.source().read_target(id, std::as_writable_bytes(std::span(target)));
    visit(id, target);
  }
}

void clip_if_outlier(const TargetSummary& summary, int64_t id, std::span<float> target) {
  if (!is_outlier(summary, id)) return;
  for (size_t i = 0; i < target.size(); ++i) {
    if (!std::isfinite(target[i])) continue;
    const double mean = summary.means[i];
    target[i] = static_cast<float>(std::clamp<double>(target[i], mean - summary.reach, mean + summary.reach));
  }
}

}  // namespace lockstep
