#include "setup/self_check/sample_graph.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/aten/translate.hpp"
#include "lockstep/ops/simplify.hpp"
#include "setup/self_check/without_randomness.hpp"

namespace lockstep::self_check {

using ops::Tensor;

SampleGraph::SampleGraph(const pt2::Archive& archive, const pt2::Program& program, const Sample& sample,
                         const SamplePass& pass)
    : archive_(archive), sample_(sample) {
  const pt2::Program repeatable = without_randomness(program, pass.draws);
  auto next_input = sample.inputs.begin();
  for (const pt2::Input& one : repeatable.inputs) {
    const bool is_users = one.kind == pt2::Input::Kind::user;
    if (is_users && next_input == sample.inputs.end()) refuse_damaged_sample(archive, "it has too few inputs");
    names_.push_back(is_users ? *next_input++ : one.name);
    if (stored(names_.back()).shape != pt2::sizes_at(repeatable.graph.meta(one.tensor).sizes, program.example_batch)) {
      refuse_damaged_sample(archive, fmt::format("{} has another shape than in the graph", one.name));
    }
  }

  const std::map<size_t, Tensor> outputs = add_forward(repeatable);
  for (const Expected& expected : pass.outputs) {
    const auto found =
        std::ranges::find(outputs, expected.name, [](const auto& one) { return std::to_string(one.first); });
    if (found == outputs.end()) refuse_damaged_sample(archive, "it has an output that the graph lacks");
    // A value of its own, since a model may return one of its inputs.
    results_.push_back((cast(found->second, DType::f32) * 1).id());
  }
  if (!pass.gradients.empty()) add_backward(outputs, pass.gradients);
}

std::map<size_t, Tensor> SampleGraph::add_forward(const pt2::Program& program) {
  // Nothing is drawn, but an op whose dropout is off may still ask for keys.
  const auto keys = [&](int64_t count) {
    const TensorType type{.shape = {count}, .dtype = DType::i64};
    return add_input(type, [type] { return HostTensor::zeros("", type); });
  };
  const int64_t batch = program.example_batch;
  const aten::Translation translation =
      aten::translate(program, graph_, *this, {.batch = batch, .sample_keys = keys(batch), .step_key = keys(1)});

  std::vector<size_t> positions;
  std::vector<ValueId> values;
  for (size_t position = 0; position < translation.outputs.size(); ++position) {
    const std::optional<Tensor>& output = translation.outputs[position];
    if (!output || output->numel() == 0) continue;
    positions.push_back(position);
    values.push_back(output->id());
  }
  values = ops::simplify(graph_, values);
  std::map<size_t, Tensor> outputs;
  for (size_t index = 0; index < values.size(); ++index)
    outputs.emplace(positions[index], Tensor(graph_, values[index]));
  return outputs;
}

void SampleGraph::add_backward(const std::map<size_t, Tensor>& outputs, const std::vector<Expected>& gradients) {
  std::vector<Tensor> floats;
  std::vector<Tensor> cotangents;
  for (const auto& [position, output] : outputs) {
    if (output.dtype() != DType::f32) continue;
    floats.push_back(output);
    cotangents.push_back(cotangent(output, position));
  }
  if (floats.empty()) return;
  std::vector<Tensor> weights;
  weights.reserve(gradients.size());
  for (const Expected& expected : gradients) weights.push_back(load(expected.name));
  for (const Tensor gradient : ops::grad(floats, weights, cotangents)) results_.push_back(gradient.id());
}

Tensor SampleGraph::input(size_t index) { return load(names_.at(index)); }

const pt2::StoredTensor& SampleGraph::stored(const std::string& name) const {
  const auto found = archive_.tensors().find(name);
  if (found == archive_.tensors().end()) refuse_damaged_sample(archive_, fmt::format("the archive has no {}", name));
  return found->second;
}

Tensor SampleGraph::load(const std::string& name) {
  const pt2::StoredTensor& tensor = stored(name);
  for (const auto& [other, value] : loaded_) {
    if (other == name || stored(other).is_tied_to(tensor)) return value;
  }
  const bool is_filled =
      pt2::is_floating(tensor.dtype) &&
      std::ranges::any_of(sample_.filled, [&](const std::string& other) { return stored(other).is_tied_to(tensor); });
  const Tensor value = add_input({.shape = tensor.shape, .dtype = pt2::graph_dtype(tensor.dtype)},
                                 [=, this] { return is_filled ? filling(stored(name).shape) : archive_.read(name); });
  return loaded_.emplace(name, value).first->second;
}

Tensor SampleGraph::add_input(const TensorType& type, std::function<HostTensor()> read) {
  inputs_.push_back({.value = graph_.add_input("sample", type), .read = std::move(read)});
  return {graph_, inputs_.back().value};
}

// Large outputs must not drown a loss.
Tensor SampleGraph::cotangent(Tensor output, size_t index) {
  const Tensor values =
      add_input(output.type(), [shape = output.shape(), index] { return pattern(shape, index + 1, 1); });
  return values / std::sqrt(static_cast<double>(output.numel()));
}

}  // namespace lockstep::self_check
