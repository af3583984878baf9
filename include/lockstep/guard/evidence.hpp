#pragma once

// What the guards are told, beside the step reports. All of it must be equal on every rank.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep {

struct GuardedParameter {
  std::string name;
  std::string layer;
  size_t loss = 0;  ///< Which one it descends.
};

/// Where a step went wrong.
struct Diagnosis {
  std::optional<int> rank;
  std::optional<std::string> tensor;  ///< The first that is not finite; "input" or "target" for the data.
  std::vector<int64_t> sample_ids;    ///< The samples that are at fault. If there are any, the model is not.
  double bad_value = 0;               ///< What the first of them holds,
  int64_t element = 0;                ///< at this index,
  std::string place;                  ///< and where its file has that, if the id does not say it best.
  std::optional<double> clipped_to;   ///< The step was a spike, and was then applied with at most this gradient norm.
  std::string op;                     ///< For an exported model: a sentence on what computed the `tensor`.
  /// No token looks wrong, so texts are found out by running each alone. There is then no `bad_value`.
  bool fails_alone = false;
  std::vector<std::string> other_places;  ///< Of the texts after the first, or of the whole batch if none is at fault.
};

/// What is known before step 1.
struct RunFacts {
  std::vector<GuardedParameter> parameters;  ///< In the order of `StepReport::tensor_grad_norms`.
  int64_t classes = 0;                       ///< 0 unless the loss is a cross-entropy.
  /// The loss of the best answer that ignores the input. None for a model's own loss, which may also be negative.
  std::optional<double> guess_loss = 0;
  std::string guess_name = "the entropy of the classes";  ///< What that loss is.
  double least_loss = 0;      ///< That of a perfect model, which label smoothing keeps above 0.
  double rarest_loss = 0;     ///< In a regression, what guessing costs on the farthest target that is no outlier.
  Diagnosis clipped_targets;  ///< The outliers, if training clips them.
  std::optional<double> eval_guess_loss;  ///< What the answer behind `guess_loss` scores on the evaluation data.
  Diagnosis eval_outliers;                ///< One that would make up nearly all of the evaluation loss.
  double base_rate = 0;                   ///< The config's, before the schedule and any rollback.
  int64_t global_batch = 1;
  int64_t steps_per_epoch = 1;
  double top_lr_scale = 1;  ///< The highest rate of a group of tensors, as a multiple of a step's.
  double momentum = 0;      ///< Of SGD.
  double ema_decay = 0;     ///< Above 0, evaluations are of an average of the weights.
  bool shuffled = true;
  bool fine_tunes = false;                  ///< A model of tokens that starts from trained weights.
  bool adaptive = false;                    ///< Some optimizer is Adam or one of its kind.
  bool branches = false;                    ///< Some value feeds two layers, so the model may do without a dead one.
  std::set<std::string> saturating_layers;  ///< Activations whose idle units are "saturated", and not "dead".
  bool takes_class_weights = true;
  std::vector<std::string> losses;  ///< The names of `StepReport::losses`.
};

/// What outlives a rollback, and so is no part of the guards' saved state.
struct RollbackHistory {
  int64_t rollbacks = 0;
  double lr_scale = 1;
  std::vector<std::string> lines;  ///< The `action_line` of each rollback.
};

/// A forward pass over some training samples, the same ones every time. It has no dropout, unless the model has batch
/// norms: it then runs as in training.
struct Probe {
  static constexpr int64_t samples = 128;  ///< Fewer of long sequences, and of a small data set.

  struct Activation {
    std::string layer;
    std::string type;
    std::vector<float> live_fractions;  ///< For each unit, the fraction of its inputs from which a gradient flows.

    int64_t dead_units() const;
  };
  struct Output {
    float min;
    float max;
  };

  std::vector<Activation> activations;  ///< In the model's order.
  std::vector<Output> outputs;          ///< For each unit of the model's output.
};

/// Each rank's hash of each of its tensors.
struct ReplicaHashes {
  std::vector<std::string> tensors;
  std::vector<std::vector<uint64_t>> by_rank;
};

}  // namespace lockstep
