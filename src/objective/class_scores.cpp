#include "objective/class_scores.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "objective/classification.hpp"
#include "objective/packing.hpp"

namespace lockstep::losses {
namespace {

constexpr size_t most_in_a_confusion_matrix = 100;
constexpr size_t top = 5;

double ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

int64_t total(std::span<const int64_t> counts) { return std::reduce(counts.begin(), counts.end()); }

}  // namespace

ClassScores::Counts::Counts(size_t classes)
    : samples(classes),
      predicted(classes),
      correct(classes),
      in_top_five(classes),
      confusion(classes <= most_in_a_confusion_matrix ? classes * classes : 0) {}

ClassScores::ClassScores(size_t classes, std::vector<std::string> names, bool with_pr_auc)
    : classes_(classes), names_(std::move(names)), with_pr_auc_(with_pr_auc && classes == 2), counts_(classes) {}

void ClassScores::count(int32_t label, std::span<const float> scores) {
  ++counts_.samples[label];
  if (with_pr_auc_) counts_.margins.push_back({.margin = scores[1] - scores[0], .label = label});
  const std::optional<size_t> answer = likeliest_class(scores);
  if (!answer) return;

  ++counts_.predicted[*answer];
  if (std::cmp_equal(*answer, label)) ++counts_.correct[label];
  if (!counts_.confusion.empty()) ++counts_.confusion[(label * classes_) + *answer];
  const size_t ahead = std::ranges::count_if(scores, [&](float score) { return score > scores[label]; }) +
                       std::ranges::count(scores.first(label), scores[label]);
  if (ahead < top) ++counts_.in_top_five[label];
}

std::string ClassScores::pack() const {
  std::string bytes;
  const Counts& mine = counts_;
  for (const auto* list : {&mine.samples, &mine.predicted, &mine.correct, &mine.in_top_five, &mine.confusion}) {
    append_list(bytes, *list);
  }
  append_list(bytes, mine.margins);
  return bytes;
}

ClassScores::Counts ClassScores::sum_of(std::span<const std::string> by_rank) const {
  Counts all(classes_);
  for (std::string_view bytes : by_rank) {
    for (auto* list : {&all.samples, &all.predicted, &all.correct, &all.in_top_five, &all.confusion}) {
      add_list(bytes, *list);
    }
    std::ranges::copy(take_list<Margin>(bytes), std::back_inserter(all.margins));
  }
  return all;
}

void ClassScores::report(std::span<const std::string> by_rank, EvalEvent& event) const {
  Counts all = sum_of(by_rank);
  // As in scikit-learn, a class that neither occurs nor is predicted has no part in the mean.
  double f1_sum = 0;
  double f1_classes = 0;
  for (size_t label = 0; label < classes_; ++label) {
    event.classes.push_back({.name = label < names_.size() ? names_[label] : std::to_string(label),
                             .samples = all.samples[label],
                             .predicted = all.predicted[label],
                             .precision = ratio(all.correct[label], all.predicted[label]),
                             .recall = ratio(all.correct[label], all.samples[label])});
    if (all.samples[label] + all.predicted[label] == 0) continue;
    f1_sum += ratio(2 * all.correct[label], all.samples[label] + all.predicted[label]);
    ++f1_classes;
  }
  for (size_t start = 0; start < all.confusion.size(); start += classes_) {
    const std::span row = std::span(all.confusion).subspan(start, classes_);
    event.confusion.emplace_back(row.begin(), row.end());
  }

  if (classes_ > top) event.metrics.push_back({"top5_accuracy", ratio(total(all.in_top_five), total(all.samples))});
  event.metrics.push_back({"macro_f1", f1_sum / f1_classes});
  if (!with_pr_auc_) return;
  if (const auto area = average_precision(std::move(all.margins), all.samples))
    event.metrics.push_back({"pr_auc", *area});
}

// Of the rarer class: the precision at each threshold, weighted by the recall that it adds. Equal margins pass a
// threshold together, so the order of the samples plays no part.
std::optional<double> ClassScores::average_precision(std::vector<Margin> margins, std::span<const int64_t> samples) {
  const int32_t rarer = samples[0] < samples[1] ? 0 : 1;
  const auto is_nan = [](const Margin& one) { return std::isnan(one.margin); };
  if (samples[rarer] == 0 || std::ranges::any_of(margins, is_nan)) return std::nullopt;
  std::ranges::sort(margins, {}, [&](const Margin& one) { return rarer == 0 ? one.margin : -one.margin; });

  double area = 0;
  double found = 0;
  double found_before = 0;
  for (size_t i = 0; i < margins.size(); ++i) {
    found += margins[i].label == rarer ? 1 : 0;
    if (i + 1 < margins.size() && margins[i + 1].margin == margins[i].margin) continue;
    area += (found - found_before) * found / static_cast<double>(i + 1);
    found_before = found;
  }
  return area / static_cast<double>(samples[rarer]);
}

}  // namespace lockstep::losses
