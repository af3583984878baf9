#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lockstep/model/model.hpp"

namespace lockstep {

/// A forward pass, and what its front end has said of the model.
struct Assembly {
  ModelGraph model;
  std::vector<Parameter> parameters;
  std::vector<LayerInfo> layers;
  std::vector<std::string> linear_modules;  ///< If the model has LoRA: those that could have an adapter.
  std::map<size_t, ValueId> statistics;     ///< What the micro-batch adds to each tensor that is a running statistic.
  std::optional<ValueId> fault;             ///< See `ModelBuilder::set_fault`.
  int64_t max_context = 0;                  ///< 0 if no layer limits it.
  bool multiplies_branches = false;
  bool has_prediction = true;
};

/// What a front end may do while it adds a model's forward pass to a graph.
class ModelBuilder {
 public:
  struct Request {
    Pass pass = Pass::predict;
    PassSize size{.samples = 1};  ///< With `tokens`, the samples are packed into one row.
    int64_t decoded = 1;          ///< How many tokens of each sample `Pass::decode` takes.
    /// What the first assembly found, which is for `Pass::predict` and has neither.
    std::span<const Parameter> parameters;
    int64_t max_context = 0;
  };

  /// Runs a front end. A refusal is prefixed with the layer that was being built.
  static Assembly assemble(const GraphBuilder& forward, const DataFacts& data, const Request& request);

  Graph& graph() { return assembly_.model.graph; }
  const DataFacts& data() const { return data_; }
  Pass pass() const { return request_.pass; }
  /// How many rows the input has: one for each sample, or one for all if they are packed.
  int64_t batch() const { return request_.size.tokens > 0 ? 1 : request_.size.samples; }
  /// i64, one for each sample, packed or not.
  ValueId sample_keys() const { return assembly_.model.keys; }
  ValueId step_key() const { return assembly_.model.step_key; }
  ValueId position() const { return assembly_.model.position; }

  /// i32 [batch, tokens]: each token's place in its sample, in any kind of pass.
  ValueId positions();
  /// Where the samples lie, if they are packed.
  std::optional<ops::Sequences> sequences() const;
  /// Of x [batch, tokens, width], the tokens that have a target, as [1, targets, width]. Unless packed, x itself.
  ValueId scored_tokens(ValueId x);
  /// Of x [batch, tokens, width], each sample's first token, as [samples, width].
  ValueId first_tokens(ValueId x);
  /// In training, drops by a mask that depends only on the sample, `stream` and the place in the sample.
  ValueId dropout(ValueId x, double p, uint64_t stream);
  /// dropout(x)·weightᵀ. The backward pass drops again, so that the layers which read x need no copy each.
  ValueId linear_after_dropout(ValueId x, ValueId weight, double p, uint64_t stream);
  /// For a layer that works across tokens, and cannot tell packed samples apart: refuses if they are.
  void require_fixed_lengths() const;

  /// A batch of the data's input of that name, with bytes normalised. "input" also stands for a lone one.
  ValueId input(const std::string& name);
  /// A batch of the data's labels. There must be some.
  ValueId target() const { return assembly_.model.fields.at(data_.sample.target_index()); }
  bool is_input(ValueId value) const { return std::ranges::count(assembly_.model.layer_inputs, value) > 0; }
  /// The input from which `ids` were taken.
  const Field& source_of(ValueId ids) const;

  /// The ops and tensors that follow belong to this layer. One that runs twice is begun twice.
  void begin_layer(LayerInfo layer);
  /// For a front end that names the origins of its ops, tensors and refusals itself. It comes after all of those.
  void set_layers(std::vector<LayerInfo> layers) { assembly_.layers = std::move(layers); }
  /// A float that is NaN where PyTorch would raise an error, or would need wider integers.
  void set_fault(ValueId fault) { assembly_.fault = fault; }
  void add_output(NamedValue output) { assembly_.model.outputs.push_back(std::move(output)); }
  /// Says that the model's output is a loss, and has no row for each sample.
  void mark_no_prediction() { assembly_.has_prediction = false; }

  /// Declares a tensor under its full name, or finds the one that has this name already. With `tied`, the name becomes
  /// another of that tensor's. Returns its index among the model's.
  size_t declare(Parameter tensor, std::optional<size_t> tied = std::nullopt);
  std::optional<size_t> find(const std::string& name) const;
  const Parameter& parameter(size_t tensor) const { return assembly_.parameters[tensor]; }
  ValueId value_of(size_t tensor) const { return assembly_.model.parameters[tensor]; }
  /// Not known in the first assembly.
  bool is_frozen(size_t tensor) const { return request_.parameters[tensor].role == Role::frozen; }
  /// Says which tensor counts the samples behind a running statistic.
  void set_count(size_t statistic, size_t count) { assembly_.parameters[statistic].count = count; }
  /// Says that only embeddings of the data's own ids read it.
  void mark_table(size_t tensor) { assembly_.parameters[tensor].is_table = true; }
  void add_to_statistic(size_t tensor, ValueId term);

  /// Gives adapters to the linear layers that follow. `lora` must outlive the builder.
  void use_lora(const LoraOptions& lora) { lora_ = &lora; }
  const LoraOptions* lora() const { return lora_; }
  void mark_linear(std::string module) { assembly_.linear_modules.push_back(std::move(module)); }

  /// Has the stall guard probe the layer.
  void mark_activation(ValueId input, ValueId output, LiveRange live);
  void add_activation(Activation activation) { assembly_.model.activations.push_back(std::move(activation)); }
  /// Says that the model's output is a product of these two, so that neither gets a gradient where the other is 0.
  void mark_product(ValueId a, ValueId b);
  /// Says that the layer lets a token see later ones, so that it cannot decode. `remedy` is a sentence for the user.
  void mark_not_causal(std::string remedy);
  /// Says that the layer knows no more positions than these.
  void limit_context(int64_t positions);
  /// For `Pass::decode`: a row of `width` for each token of each sample.
  ValueId add_cache(int64_t width);

 private:
  ModelBuilder(const DataFacts& data, const Request& request);

  LayerInfo& layer() { return assembly_.layers.back(); }
  void require_all_inputs_read() const;
  Shape shape_in_pass(const Field& field) const;
  void add_packed_inputs();
  ValueId keys_for(ValueId x) const;
  ValueId fit_to_targets(ValueId output);

  const DataFacts& data_;
  Request request_;
  const LoraOptions* lora_ = nullptr;
  Assembly assembly_;
  std::map<std::string, size_t> parameter_named_;  ///< By aliases too.
  std::set<std::string> inputs_read_;
  std::optional<ValueId> positions_;
  std::map<ValueId, ValueId> keys_of_picked_;  ///< For each result of picking packed tokens, its rows' random keys.
};

}  // namespace lockstep
