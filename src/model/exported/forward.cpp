#include "model/exported/forward.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "lockstep/ops/embedding.hpp"

namespace lockstep::exported {
namespace {

using ops::Tensor;

Tensor add_constant_tensor(Graph& graph, const HostTensor& tensor) {
  if (tensor.type.dtype == DType::f32) return ops::constant(graph, tensor.type.shape, tensor.values<float>());
  if (tensor.type.dtype == DType::i32) return ops::constant(graph, tensor.type.shape, tensor.values<int32_t>());
  const std::span flags = tensor.values<uint8_t>();
  return cast(ops::constant(graph, tensor.type.shape, std::vector<int32_t>(flags.begin(), flags.end())),
              DType::boolean);
}

/// Gives the translator a module's tensors and the data, and tells the model what it hears.
class ForwardBuilder final : public aten::FrontEnd {
 public:
  ForwardBuilder(ModelBuilder& model, const Module& module)
      : model_(model),
        module_(module),
        trains_(model.pass() == Pass::train),
        forward_(trains_ ? module.training : module.evaluation),
        program_(*forward_.program) {}

  ValueId build() {
    const std::vector<Parameter>& tensors = module_.state.tensors;
    for (const Parameter& tensor : tensors) model_.declare(tensor);
    for (const auto& [name, argument] : module_.arguments) {
      graph().set_origin({.layer = name, .type = "input"});
      arguments_.emplace(name, pass_argument(model_, argument));
    }
    const aten::Translation translation = aten::translate(program_, graph(), *this,
                                                          {.batch = model_.batch(),
                                                           .mode = forward_.mode,
                                                           .sample_keys = Tensor(graph(), model_.sample_keys()),
                                                           .step_key = Tensor(graph(), model_.step_key())});
    const ValueId output = add_outputs(translation);
    if (translation.fault) model_.set_fault(translation.fault->id());
    if (trains_) {
      for (const auto& [mean, calls] : norm_calls_) add_statistics(calls);
      for (const auto& [index, value] : translation.mutated) add_write(program_.inputs[index], value);
    }
    mark_activations(output);
    mark_tables();
    for (const Parameter& tensor : tensors) list_layer({.layer = tensor.layer, .type = "Module"});
    model_.set_layers(std::move(layers_));
    return output;
  }

  Tensor input(size_t index) override {
    const pt2::Input& input = program_.inputs[index];
    if (input.kind == pt2::Input::Kind::user) return arguments_.at(input.name);
    if (!module_.state.index_of.contains(input.name)) {
      return add_constant_tensor(graph(), module_.state.constants.at(input.name));
    }
    const size_t place = tensor_of(index);
    const Parameter& tensor = module_.state.tensors[place];
    if (tensor.is_built_in) return add_constant_tensor(graph(), module_.state.constants.at(tensor.name));
    if (tensor.learnable) last_layer_with_weights_ = tensor.layer;
    Tensor value(graph(), model_.value_of(place));
    if (tensor.stored_as == StoredAs::integer) value = reshape(value, {});
    // An integer that was averaged over several passes may be a little off.
    if (tensor.stored_dtype != DType::f32 && tensor.role != Role::frozen) value = floor(value + 0.5);
    return tensor.role == Role::trained && input.kind != pt2::Input::Kind::parameter ? detach(value) : value;
  }

  void enter(const pt2::Node& node) override {
    node_ = &node;
    const Origin module = module_.names.module_of(node);
    list_layer(module);
    const std::string op = op_name(node);
    Origin origin = graph().origin();
    origin.layer = module.layer;
    origin.type = module_.names.is_in_container(node) ? op : module.type;
    graph().set_origin(std::move(origin));
    if (op.starts_with("conv")) unit_axis_ = 1;
    if (op == "linear" || op == "addmm" || op == "matmul") unit_axis_ = -1;
  }

  void activation(Tensor input, Tensor output, LiveRange live) override {
    if (!has_units(input)) return;
    // `F.relu(self.fc1(x))` has no name of its own.
    const bool is_functional = module_.names.is_in_container(*node_) && !last_layer_with_weights_.empty();
    activations_.push_back({.layer = is_functional ? last_layer_with_weights_ : graph().origin().layer,
                            .type = op_name(*node_),
                            .input = input.id(),
                            .output = output.id(),
                            .live = live,
                            .unit_axis = unit_axis_});
  }

  bool is_frozen(size_t running_mean) const override { return trains_ && model_.is_frozen(tensor_of(running_mean)); }

  void batch_statistics(const aten::BatchStatistics& statistics) override {
    norm_calls_[statistics.running_mean].push_back(statistics);
  }

 private:
  Graph& graph() { return model_.graph(); }
  size_t tensor_of(size_t input) const { return module_.state.index_of.at(program_.inputs[input].name); }

  void list_layer(const Origin& module) {
    if (!listed_.insert(module.layer).second) return;
    layers_.push_back({.name = module.layer, .type = module.type, .key = module.layer});
  }

  /// Whether the current op gives each sample the same units, which the guards can then count.
  bool has_units(Tensor x) const {
    const auto* result = node_->outputs.empty() ? nullptr : node_->outputs.front().as<pt2::Argument::TensorName>();
    if (result == nullptr || x.dim() < 2 || !program_.graph.tensors.contains(result->name)) return false;
    const std::vector<pt2::Size>& sizes = program_.graph.meta(result->name).sizes;
    if (sizes_at(sizes, model_.batch()) != x.shape() || sizes[x.axis(unit_axis_)].depends_on_batch()) return false;
    return element_count(sizes_at(sizes, 3)) == 3 * element_count(sizes_at(sizes, 1));
  }

  ValueId add_outputs(const aten::Translation& translation) {
    std::optional<Tensor> main;
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const std::optional<Tensor>& output = translation.outputs[index];
      if (!output) continue;
      model_.add_output({.name = program_.outputs[index].name, .value = output->id()});
      if (!main || index == forward_.prediction) main = output;
    }
    if (!forward_.prediction) model_.mark_no_prediction();
    return cast(main.value(), DType::f32).id();
  }

  // Several calls in turn move a statistic as one would with their weighted mean, and their joint momentum.
  void add_statistics(const std::vector<aten::BatchStatistics>& calls) {
    const aten::BatchStatistics& first = calls.front();
    const Parameter& statistic = module_.state.tensors[tensor_of(first.running_mean)];
    graph().set_origin({.layer = statistic.layer, .type = "running statistics"});
    double rest = statistic.momentum > 0 ? 1 / statistic.momentum : 0;
    for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
      const auto weighted = [&](Tensor term) {
        return calls.size() == 1 ? term : term * (rest * call->momentum * first.samples / maximum(call->samples, 1.0));
      };
      model_.add_to_statistic(tensor_of(call->running_mean), weighted(call->mean_term).id());
      model_.add_to_statistic(tensor_of(call->running_var), weighted(call->variance_term).id());
      rest *= 1 - call->momentum;
    }
    model_.add_to_statistic(statistic.count, first.samples.id());
  }

  // The buffer becomes the mean of what the step's passes wrote.
  void add_write(const pt2::Input& input, Tensor value) {
    if (input.kind == pt2::Input::Kind::user) return;
    const size_t place = module_.state.index_of.at(input.name);
    const Parameter& buffer = module_.state.tensors[place];
    if (buffer.role != Role::running_statistic || model_.is_frozen(place)) return;
    graph().set_origin({.layer = buffer.layer, .type = "buffer"});
    model_.add_to_statistic(place, cast(value, DType::f32).id());
    model_.add_to_statistic(buffer.count, ops::full(graph(), {1}, 1).id());
  }

  // One that only a loss reads, as in a hinge, is meant to fall silent. So it must lead to weights, or to the
  // prediction.
  void mark_activations(ValueId output) {
    std::set<ValueId> weights;
    for (size_t place = 0; place < module_.state.tensors.size(); ++place) {
      if (module_.state.tensors[place].learnable) weights.insert(model_.value_of(place));
    }
    std::set<ValueId> needed;
    if (forward_.prediction) needed.insert(output);
    const auto is_among = [](const std::vector<ValueId>& values, const std::set<ValueId>& set) {
      return std::ranges::any_of(values, [&](ValueId value) { return set.contains(value); });
    };
    for (const Node& node : std::views::reverse(graph().nodes())) {
      if (is_among(node.inputs, weights) || is_among(node.outputs, needed)) {
        needed.insert(node.inputs.begin(), node.inputs.end());
      }
    }
    for (const Activation& activation : activations_) {
      if (needed.contains(activation.output)) model_.add_activation(activation);
    }
  }

  // Sparse updates renumber the ids in the data, so they must be all that a table is looked up by.
  void mark_tables() {
    std::map<ValueId, bool> only_looked_up;
    for (const Node& node : graph().nodes()) {
      const bool looks_up = node.op->kind() == ops::Embedding::name && model_.is_input(node.inputs.front());
      for (const ValueId input : node.inputs) only_looked_up.emplace(input, true).first->second &= looks_up;
    }
    for (size_t place = 0; place < module_.state.tensors.size(); ++place) {
      if (only_looked_up[model_.value_of(place)]) model_.mark_table(place);
    }
  }

  ModelBuilder& model_;
  const Module& module_;
  bool trains_;
  const Forward& forward_;
  const pt2::Program& program_;
  std::map<std::string, Tensor> arguments_;
  std::map<size_t, std::vector<aten::BatchStatistics>> norm_calls_;
  std::vector<Activation> activations_;
  std::vector<LayerInfo> layers_;
  std::set<std::string> listed_;

  const pt2::Node* node_ = nullptr;
  std::string last_layer_with_weights_;
  int unit_axis_ = -1;  ///< That of the last convolution or linear layer.
};

}  // namespace

ValueId add_forward(ModelBuilder& model, const Module& module) { return ForwardBuilder(model, module).build(); }

}  // namespace lockstep::exported
