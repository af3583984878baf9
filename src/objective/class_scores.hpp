#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/objective/objective.hpp"

namespace lockstep::losses {

/// Counts a classifier's answers class by class. Counts are whole, so their sum is the same on any number of ranks.
/// A derived class says how to read labels and scores from a batch.
class ClassScores : public OutputMetrics {
 public:
  /// Labels past the end of `names` go by their numbers. The PR-AUC, which only two classes have, keeps every answer
  /// in memory.
  ClassScores(size_t classes, std::vector<std::string> names, bool with_pr_auc);

  std::string pack() const final;
  void report(std::span<const std::string> by_rank, EvalEvent& event) const final;

 protected:
  void count(int32_t label, std::span<const float> scores);

 private:
  /// How much the model prefers class 1 for a sample.
  struct Margin {
    float margin;
    int32_t label;
  };

  struct Counts {
    explicit Counts(size_t classes);

    // By class.
    std::vector<int64_t> samples;
    std::vector<int64_t> predicted;
    std::vector<int64_t> correct;
    std::vector<int64_t> in_top_five;
    std::vector<int64_t> confusion;  ///< Empty when there are too many classes to show.
    std::vector<Margin> margins;
  };

  Counts sum_of(std::span<const std::string> by_rank) const;
  static std::optional<double> average_precision(std::vector<Margin> margins, std::span<const int64_t> samples);

  size_t classes_;
  std::vector<std::string> names_;
  bool with_pr_auc_;
  Counts counts_;
};

}  // namespace lockstep::losses
