#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/objective/prediction_table.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep {

class Dataset;
struct Encoding;

/// One tensor that an exported model returns, by its key, or by its position in a tuple: "loss", "0".
struct NamedValue {
  std::string name;
  ValueId value = 0;
};

/// What a loss reads, in a model's graph.
struct LossInputs {
  ValueId output = 0;
  std::vector<ValueId> targets;     ///< The sample's target fields,
  std::vector<ValueId> inputs;      ///< and its other ones.
  std::vector<NamedValue> outputs;  ///< All that an exported model returns.
  /// Given the pass's `Objective::batch_counts`, as a vector, it returns their sums over all passes of the batch.
  std::function<ValueId(ValueId)> over_whole_batch;
};

/// A model's graph up to its outputs.
struct ForwardPass {
  Graph graph;
  int64_t batch = 0;
  LossInputs values;
  std::vector<ValueId> trained_weights;
  ValueId keys = 0;
};

using BuildForward = std::function<ForwardPass(int64_t batch, bool training)>;

/// A place where samples depend on each other, so that splitting their batch changes the result.
struct Interaction {
  Origin origin;
  std::string what;  ///< It goes on from the layer's name.
};

/// The first on the way to the model's output. A batch norm does not count.
std::optional<Interaction> interaction_in_output(const BuildForward& build, bool training);

/// What the guards hold a run's losses against.
struct ChanceLevel {
  std::optional<double> loss;       ///< Of the best answer that ignores the input, on the training data, if known.
  std::string name;                 ///< What that loss is: "the entropy of the classes".
  std::optional<double> eval_loss;  ///< Of the same answer, on the evaluation data.
  double least_loss = 0;            ///< Of a perfect model.
  double rarest_loss = 0;           ///< In a regression, what that answer costs on the farthest target.
};

/// Works out the metrics that need the model's outputs. Each rank has one, which sees that rank's samples.
class OutputMetrics {
 public:
  virtual ~OutputMetrics() = default;

  /// Takes some samples' targets and outputs.
  virtual void add(std::span<const std::byte> targets, std::span<const float> outputs) = 0;
  /// What it has seen, as bytes to send.
  virtual std::string pack() const = 0;
  /// Adds the metrics to `event`, from every rank's `pack`.
  virtual void report(std::span<const std::string> by_rank, EvalEvent& event) const = 0;
};

struct ObjectiveTraits {
  int64_t classes = 0;      ///< How many the scores tell apart. 0 unless the targets are class indices.
  int64_t label_limit = 0;  ///< For a model's own loss: how many classes it takes its labels for, if that is plain.
  bool reports_classes = false;  ///< An evaluation has each class's precision and recall.
  bool scores_tokens = false;    ///< Each row along the output's last axis has a label, and a loss, of its own.
  bool takes_class_weights = false;
  bool has_class_weights = false;
};

/// A task, fitted to one model and its data: the loss, the level of chance, the metrics and the predictions.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual ObjectiveTraits traits() const { return {}; }

  /// Returns the `ops::LossTerm`s and, if asked, the gradient of their summed loss by the output. A model's own
  /// loss returns the terms alone, and they are differentiated.
  virtual std::vector<ValueId> add_loss(Graph& graph, const LossInputs& inputs, bool with_gradient) const = 0;

  /// The values of the forward pass from which gradients flow back.
  virtual std::vector<ValueId> differentiated(const LossInputs& inputs) const { return {inputs.output}; }

  /// How many numbers a pass must know of the whole batch, such as its size.
  virtual int64_t batch_counts(bool /*training*/) const { return 0; }
  /// The first on the way to the loss.
  virtual std::optional<Interaction> interaction(const BuildForward& build, bool training) const {
    return interaction_in_output(build, training);
  }

  virtual ChanceLevel chance(const Dataset& train, const std::optional<Dataset>& eval) const = 0;

  /// The metrics that follow from an evaluation's summed terms.
  virtual std::vector<Metric> metrics(const ops::LossSums& /*sums*/, const Encoding& /*encoding*/) const { return {}; }
  /// Null if there are no others. An evaluation then leaves the outputs on the device.
  virtual std::unique_ptr<OutputMetrics> output_metrics(const Encoding& /*encoding*/) const { return nullptr; }
  bool metrics_read_outputs() const;

  /// The first part of a sample's `output` that is a prediction.
  virtual Shape predicted_shape(const Shape& output) const { return output; }
  /// Refuses if a prediction is no row of a table.
  virtual PredictionTable prediction_table(const Encoding& encoding) const = 0;
};

}  // namespace lockstep
