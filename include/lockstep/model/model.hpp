#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/data/fields.hpp"
#include "lockstep/data/pass_size.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/model/activation.hpp"
#include "lockstep/model/options.hpp"
#include "lockstep/model/parameter.hpp"
#include "lockstep/objective/loss_options.hpp"
#include "lockstep/ops/normalize.hpp"
#include "lockstep/ops/sequences.hpp"

namespace lockstep {

/// All that a model needs to know of its data. A checkpoint records it, so that the model outlives the data.
struct DataFacts {
  SampleSpec sample;
  int64_t classes = 0;                ///< How many the labels tell apart; 0 if they are not classes.
  std::vector<int64_t> class_counts;  ///< In the training data. Only balanced class weights need them.
  /// What the model does to inputs that are bytes, before its first layer. Floats come normalised.
  std::vector<ops::ChannelScale> byte_scales{ops::ChannelScale{}};

  /// As the layers get it, with floats in place of bytes, and as files record it.
  SampleSpec layer_sample() const;

  bool operator==(const DataFacts&) const = default;
};

/// A named part of a model, as its front end declared it.
struct LayerInfo {
  std::string name;
  std::string type;  ///< For messages.
  std::string key;   ///< Where the user finds it: `model.layers[3]`.
  /// If it lets a token see later ones, a sentence on what to do about that.
  std::optional<std::string> causal_remedy;
};

enum class Pass {
  predict,   ///< The layers, without dropout and with running statistics.
  evaluate,  ///< Those and the loss.
  train,     ///< The layers with dropout and the batch's own statistics, the loss, and the gradients.
  decode,    ///< As `predict`, on each sample's next tokens. Earlier ones are known through the caches.
};

/// What the host tells a pass of the samples that it has packed into one row.
struct PackedInputs {
  ops::Sequences sequences;
  ValueId positions = 0;    ///< i32 [1, tokens]: each token's place in its sample.
  ValueId token_keys = 0;   ///< i64 [tokens]: its random key.
  ValueId scored_rows = 0;  ///< i32 [targets]: the tokens that have a target,
  ValueId scored_keys = 0;  ///< and their keys. With labels these two are read by nothing.

  std::vector<ValueId> all() const {
    return {sequences.starts, sequences.lengths, positions, token_keys, scored_rows, scored_keys};
  }
};

/// The model as ops, for one batch size.
struct ModelGraph {
  Graph graph;
  std::vector<ValueId> fields;        ///< In the order of the sample's.
  std::vector<ValueId> layer_inputs;  ///< The input fields as layers get them, with bytes normalised.
  ValueId keys = 0;                   ///< Each sample's random key.
  ValueId step_key = 0;               ///< i64[1], for random numbers that all samples share.
  std::vector<ValueId> parameters;    ///< In the order of `Model::parameters`.
  /// If set, the input field is [1, tokens], and tokens' targets are [1, targets].
  std::optional<PackedInputs> packed;
  std::vector<Activation> activations;
  /// The prediction, if the model has one. Where a loss takes the scores in pieces, it is the first of those.
  ValueId output = 0;
  std::vector<NamedValue> outputs;  ///< All that an exported model returns.
  std::vector<ValueId> loss_terms;  ///< For each of `Model::loss_names`.
  /// From `Model::build_part`, if the model has `batch_counts`: this pass's, in pieces, and an input for their sums
  /// over the batch.
  std::vector<ValueId> counts;
  std::optional<ValueId> whole_counts;
  /// One for each parameter that is not frozen, in their order, to be summed over a step's micro-batches. A trained one
  /// has the gradient of its summed loss, a running statistic this micro-batch's value times its samples, and a batch
  /// count those samples. The last two are 0 for a micro-batch with one value per channel.
  std::vector<ValueId> gradients;

  ValueId position = 0;         ///< For `decode`: i32[1], how many tokens came before.
  std::vector<ValueId> caches;  ///< For `decode`: inputs that attention updates in place.
};

/// A forward pass and a loss, fitted to the data.
class Model {
 public:
  /// Refuses layers that do not fit the data or each other, and names the layer.
  Model(const ModelOptions& options, LossOptions loss, DataFacts data, const TensorRules& rules = {});

  /// With a row for each sample: those of uneven length count as filling their context. `tokens` is how many of each
  /// sample `Pass::decode` takes at once.
  ModelGraph build(int64_t batch, Pass pass, int64_t tokens = 1) const;
  /// As the data's samples are run, which is in one row if they are of uneven length.
  ModelGraph build(const PassSize& size, Pass pass) const;
  /// The same, for a part of a batch. It differs only if there are `batch_counts`.
  ModelGraph build_part(const PassSize& size, Pass pass) const;
  /// How many numbers such a part must know of the whole batch, for the losses to add up.
  int64_t batch_counts(Pass pass) const;
  /// The first place where splitting a batch would change what the pass gives, batch norms aside.
  std::optional<Interaction> find_interaction(Pass pass) const;

  /// Refuses a size for a pass that an exported model's graph does not hold for.
  void check_batch(int64_t batch) const;

  const LossOptions& loss() const { return loss_; }
  /// The outputs that optimizer groups descend, or one empty name if no group names any.
  const std::vector<std::string>& loss_names() const { return loss_names_; }
  const Objective& objective(size_t loss = 0) const { return *objectives_[loss]; }
  const DataFacts& data() const { return data_; }
  const SampleSpec& sample() const { return data_.sample; }
  const TensorType& input() const { return sample().input(); }
  const TensorType& target() const { return sample().target(); }
  /// One sample's.
  const Shape& output_shape() const { return output_shape_; }
  /// False for one that returns only its losses. Its `output` is then the first of them.
  bool has_prediction() const { return has_prediction_; }
  /// How many ids it can look up, by the name of each input that it reads as ids.
  const std::map<std::string, int64_t>& id_limits() const { return id_limits_; }
  /// The same for each element of an input whose parts go to different tables. 0 where there is no limit.
  const std::map<std::string, std::vector<int64_t>>& element_id_limits() const { return element_id_limits_; }
  /// For one of the sample's fields.
  ExpectedNonfinite expected_nonfinite(size_t field) const { return expected_nonfinite_[field]; }
  /// Whether each of a field's values is finite, or else expected.
  bool accepts(size_t field, std::span<const float> values) const;
  /// How many tokens the caches of `Pass::decode` hold: the rows of the position table, or else the data's context.
  int64_t max_context() const { return max_context_; }
  /// For a text that needs no more, so that the caches are no larger.
  void shorten_context(int64_t tokens) { max_context_ = tokens; }

  /// In the order in which they run. One that runs twice is there twice.
  const std::vector<LayerInfo>& layers() const { return layers_; }
  /// Those of `Pass::predict`. Every pass has the same ones, in the same order.
  const std::vector<Activation>& activations() const { return activations_; }
  /// Whether some value feeds two layers, so that the model may do without a dead one.
  bool has_branches() const { return has_branches_; }

  /// Every named tensor, in the order of PyTorch's `state_dict`. A tied one is there once.
  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// The names of the weights that are frozen because the loss does not depend on them.
  const std::vector<std::string>& unused_parameters() const { return unused_parameters_; }
  /// The last layer with tensors, whose size the task decides. None if it shares them.
  const std::optional<std::string>& head() const { return head_; }
  /// As PyTorch counts: with frozen weights, and without running statistics.
  int64_t parameter_count() const;

  /// In their stored form, and distributed as in PyTorch. Each is drawn when it is read, which this model must outlive.
  StateDict initial_weights(uint64_t seed) const;
  /// Gives the frozen parameters the `precision` and the `origin` of their namesakes, which will be their values.
  /// That changes no result, only the memory that they take. Call it before a runtime is made.
  void keep_frozen_as_in(const StateDict& weights);

 private:
  ModelGraph build(const PassSize& size, Pass pass, int64_t decoded, int64_t counts) const;
  BuildForward forward_builder(std::span<const Parameter> parameters) const;
  void freeze_unused_parameters(const TensorRules& rules);

  GraphBuilder forward_;
  decltype(ModelOptions::initial_value) initial_value_;
  std::shared_ptr<const pt2::Archive> archive_;  ///< Of an exported model.
  LossOptions loss_;
  std::vector<std::string> loss_names_;
  std::vector<std::shared_ptr<const Objective>> objectives_;
  DataFacts data_;
  Shape output_shape_;
  bool has_prediction_ = true;
  std::map<std::string, int64_t> id_limits_;
  std::map<std::string, std::vector<int64_t>> element_id_limits_;
  std::vector<ExpectedNonfinite> expected_nonfinite_;
  int64_t max_context_ = 0;
  std::vector<LayerInfo> layers_;
  std::vector<Activation> activations_;
  bool has_branches_ = false;
  std::vector<Parameter> parameters_;
  std::vector<std::string> unused_parameters_;
  std::optional<std::string> head_;
};

}  // namespace lockstep
