#include "lockstep/setup/class_scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

constexpr size_t most_in_a_confusion_matrix = 100;
constexpr size_t top = 5;
constexpr std::string_view scores_purpose = "the scores of the classes";

template <typename T>
T target_of(const Batch& batch, int64_t sample) {
  return elements_of<T>(batch.target())[sample];
}

bool is_nan(float value) { return std::isnan(value); }

}  // namespace

bool ClassScores::suit(const Model& model) {
  return model.sample().target_elements() == 1 &&
         (model.loss().takes_classes || model.loss().kind == LossKind::bce_with_logits);
}

ClassScores::ClassScores(const Model& model)
    : one_logit_(!model.loss().takes_classes),
      classes_(one_logit_ ? 2 : model.output_shape().back()),
      samples_(classes_),
      predicted_(classes_),
      correct_(classes_),
      confusion_(classes_ <= most_in_a_confusion_matrix ? classes_ * classes_ : 0) {}

void ClassScores::add(const Batch& samples, std::span<const float> outputs) {
  for (int64_t sample = 0; sample < samples.samples; ++sample) {
    if (one_logit_) {
      count(target_of<float>(samples, sample) > 0.5F ? 1 : 0, std::array{0.0F, outputs[sample]});
    } else {
      count(target_of<int32_t>(samples, sample), outputs.subspan(sample * classes_, classes_));
    }
  }
}

// As for the accuracy, the first of equal scores wins, and a sample with a NaN is given no class.
void ClassScores::count(int32_t label, std::span<const float> scores) {
  ++samples_[label];
  if (classes_ == 2) margins_.push_back({.margin = scores[1] - scores[0], .label = label});
  if (std::ranges::any_of(scores, is_nan)) return;

  const auto answer = std::ranges::max_element(scores) - scores.begin();
  ++predicted_[answer];
  correct_[label] += answer == label ? 1 : 0;
  if (!confusion_.empty()) ++confusion_[(label * classes_) + answer];
  const size_t ahead = std::ranges::count_if(scores, [&](float score) { return score > scores[label]; }) +
                       std::ranges::count(scores.first(label), scores[label]);
  in_top_five_ += ahead < top ? 1 : 0;
}

void ClassScores::report(World& world, std::span<const std::string> names, EvalEvent& event) {
  for (const std::span<double> counts :
       {std::span(samples_), {predicted_}, {correct_}, {confusion_}, {&in_top_five_, 1}}) {
    if (!counts.empty()) world.sum(counts, scores_purpose);
  }

  // As in scikit-learn, a class that neither occurs nor is predicted has no part in the mean.
  double f1_sum = 0;
  double f1_classes = 0;
  for (size_t label = 0; label < classes_; ++label) {
    event.classes.push_back({.name = label < names.size() ? names[label] : std::to_string(label),
                             .samples = std::llround(samples_[label]),
                             .predicted = std::llround(predicted_[label]),
                             .precision = correct_[label] / predicted_[label],
                             .recall = correct_[label] / samples_[label]});
    if (samples_[label] + predicted_[label] == 0) continue;
    f1_sum += 2 * correct_[label] / (samples_[label] + predicted_[label]);
    ++f1_classes;
  }
  for (size_t start = 0; start < confusion_.size(); start += classes_) {
    const std::span row = std::span(confusion_).subspan(start, classes_);
    event.confusion.emplace_back(row.begin(), row.end());
  }
  if (classes_ > top)
    event.metrics.push_back({"top5_accuracy", in_top_five_ / std::accumulate(samples_.begin(), samples_.end(), 0.0)});
  event.metrics.push_back({"macro_f1", f1_sum / f1_classes});
  if (const auto area = classes_ == 2 ? average_precision(world) : std::nullopt)
    event.metrics.push_back({"pr_auc", *area});
}

// The precision at each threshold, weighted by the recall that it adds. Equal margins pass a threshold together, so
// the order of the samples plays no part.
std::optional<double> ClassScores::average_precision(World& world) const {
  std::vector<Margin> all;
  const std::string_view mine(reinterpret_cast<const char*>(margins_.data()), margins_.size() * sizeof(Margin));
  for (const std::string& theirs : world.all_gather(mine, scores_purpose)) {
    const size_t start = all.size();
    all.resize(start + (theirs.size() / sizeof(Margin)));
    std::ranges::copy(theirs, reinterpret_cast<char*>(all.data() + start));
  }
  const int32_t rarer = samples_[0] < samples_[1] ? 0 : 1;
  if (samples_[rarer] == 0 || std::ranges::any_of(all, is_nan, &Margin::margin)) return std::nullopt;
  std::ranges::sort(all, {}, [&](const Margin& one) { return rarer == 0 ? one.margin : -one.margin; });

  double area = 0;
  double found = 0;
  double found_before = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    found += all[i].label == rarer ? 1 : 0;
    if (i + 1 < all.size() && all[i + 1].margin == all[i].margin) continue;
    area += (found - found_before) * found / static_cast<double>(i + 1);
    found_before = found;
  }
  return area / samples_[rarer];
}

}  // namespace lockstep
