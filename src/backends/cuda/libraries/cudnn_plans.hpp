#pragma once

#include <map>

#include "backends/cuda/layout.hpp"
#include "backends/cuda/libraries/cudnn.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep::cuda {

/// A dense tensor. Axes of size 1 are put after a shape that has fewer than four.
CudnnTensor describe(Shape shape, Layout layout, Precision precision = Precision::fp32);

/// With a weight and a bias, from `x` in one precision to `y` in another.
CudnnGraph layer_norm_graph(const Rows& rows, float epsilon, Precision x, Precision y);

/// Plans each graph once. Planning takes up to seconds, and both a model's layers and its passes (training, evaluation,
/// diagnosis) repeat shapes.
class CudnnPlans {
 public:
  explicit CudnnPlans(std::unique_ptr<Cudnn> cudnn) : cudnn_(std::move(cudnn)) {}

  /// The graph's limit of workspace is raised by room to copy its tensors into another layout. So it follows from the
  /// shapes and not from the memory that is free, and a config always gets the same engines.
  const CudnnAnswer& plan(CudnnGraph graph);
  /// For an op that has a kernel of ours to fall back on: the answer's plan, or null, and its shortfall.
  const CudnnPlan* plan(const CudnnGraph& graph, std::string& shortfall) {
    const CudnnAnswer& answer = plan(graph);
    shortfall = answer.shortfall;
    return answer.plan.get();
  }

  std::string version() const { return cudnn_->version(); }
  const std::map<CudnnGraph, CudnnAnswer>& answers() const { return answers_; }

 private:
  std::unique_ptr<Cudnn> cudnn_;
  std::map<CudnnGraph, CudnnAnswer> answers_;
};

}  // namespace lockstep::cuda
