#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/aten/front_end.hpp"
#include "lockstep/runtime/run_once.hpp"
#include "setup/self_check/sample.hpp"

namespace lockstep::self_check {

/// A program on the sample batch and the archive's own weights, with the results that PyTorch stored for it.
class SampleGraph : private aten::FrontEnd {
 public:
  SampleGraph(const pt2::Archive& archive, const pt2::Program& program, const Sample& sample, const SamplePass& pass);
  SampleGraph(const SampleGraph&) = delete;
  SampleGraph& operator=(const SampleGraph&) = delete;
  ~SampleGraph() override = default;

  const Graph& graph() const { return graph_; }
  const std::vector<GraphInput>& inputs() const { return inputs_; }
  /// Floats: those of `SamplePass::outputs`, then those of its `gradients`.
  const std::vector<ValueId>& results() const { return results_; }

 private:
  /// Returns the outputs that have elements, by their position.
  std::map<size_t, ops::Tensor> add_forward(const pt2::Program& program);
  void add_backward(const std::map<size_t, ops::Tensor>& outputs, const std::vector<Expected>& gradients);
  ops::Tensor input(size_t index) override;
  const pt2::StoredTensor& stored(const std::string& name) const;
  ops::Tensor load(const std::string& name);
  ops::Tensor add_input(const TensorType& type, std::function<HostTensor()> read);
  ops::Tensor cotangent(ops::Tensor output, size_t index);

  const pt2::Archive& archive_;
  const Sample& sample_;
  std::vector<std::string> names_;  ///< In the archive, of each of the program's inputs.
  std::map<std::string, ops::Tensor> loaded_;
  Graph graph_;
  std::vector<GraphInput> inputs_;
  std::vector<ValueId> results_;
};

}  // namespace lockstep::self_check
