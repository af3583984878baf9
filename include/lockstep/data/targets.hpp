#pragma once

// What a loss asks of the data's targets, and what it is told about them. The data knows no loss.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct TargetRequest {
  enum class Type {
    class_indices,  ///< i32: one for a sample, or one for each of its tokens or pixels.
    values,         ///< f32, with at least one axis.
    none,           ///< A format that always has labels may give them all the same.
  };

  static constexpr int64_t default_ignore_index = -100;  ///< PyTorch's.

  Type type = Type::class_indices;
  /// The class index that stands for "no target". It passes every check, counts nowhere, and pads a cropped mask.
  std::optional<int64_t> ignore_index;
  /// The values are the chances of a yes. They must lie in 0 to 1, and a label with two classes becomes 0 or 1.
  bool probabilities = false;
  /// They go to the model, which computes its own loss. So they are not scaled, clipped, or held against its classes.
  bool as_given = false;
  /// The input is i32[2 + negatives]: a node, its true neighbour, then nodes drawn at random.
  bool negatives = false;
  std::string asked_by = "the loss";  ///< Its name, for messages only.

  bool wants_classes() const { return type == Type::class_indices; }
  bool wants_values() const { return type == Type::values; }
  /// Values on a scale of their own, which a table standardises, and among which some may be outliers.
  bool wants_quantities() const { return wants_values() && !probabilities; }
  bool ignores(int64_t label) const { return wants_classes() && label == ignore_index; }
};

struct LabelledSample {
  int32_t label = 0;
  int64_t sample_id = 0;
};

/// The few target values that lie so far from all others that they are taken for typing errors.
struct TargetOutliers {
  std::vector<int64_t> sample_ids;  ///< The farthest first.
  double farthest = 0;              ///< What that one holds.
};

/// Ignored labels, and values that are not finite, are in none of the figures.
struct TargetSummary {
  /// The smallest and the largest class index, each with the first sample that has it.
  LabelledSample lowest;
  LabelledSample highest;
  /// How many targets have each class index from 0 to the highest. For probabilities, the counts of no and of yes.
  std::vector<int64_t> class_counts;
  int64_t ignored = 0;  ///< How many are the `ignore_index`.

  /// For values, each element's mean. This and the next two leave out the `outliers`.
  std::vector<double> means;
  double variance = 0;  ///< For quantities: each element's, averaged.
  double reach = 0;     ///< For quantities: how far from its mean an element gets.
  TargetOutliers outliers;
};

}  // namespace lockstep
