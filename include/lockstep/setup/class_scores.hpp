#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/data/batch.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

/// Counts a classifier's answers class by class. Counts are whole, so their sum is the same on any number of ranks.
class ClassScores {
 public:
  /// Whether the model gives each sample one class.
  static bool suit(const Model& model);

  explicit ClassScores(const Model& model);

  void add(const Batch& samples, std::span<const float> outputs);
  /// Collective: fills in the classes and what follows from them. Labels past the end of `names` go by their numbers.
  void report(World& world, std::span<const std::string> names, EvalEvent& event);

 private:
  /// For two classes: how much the model prefers class 1 for a sample.
  struct Margin {
    float margin;
    int32_t label;
  };

  void count(int32_t label, std::span<const float> scores);
  std::optional<double> average_precision(World& world) const;

  bool one_logit_;
  size_t classes_;
  // Doubles, as the ranks sum them.
  std::vector<double> samples_;
  std::vector<double> predicted_;
  std::vector<double> correct_;
  std::vector<double> confusion_;
  double in_top_five_ = 0;
  std::vector<Margin> margins_;
};

}  // namespace lockstep
