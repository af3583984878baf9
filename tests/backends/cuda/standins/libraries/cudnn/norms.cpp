#include <algorithm>
#include <cmath>

#include "gpu/fault.hpp"
#include "libraries/cudnn/operations.hpp"

namespace lockstep::standin {
namespace {

using cuda::CudnnGraph;
using cuda::CudnnOperation;
using cuda::CudnnTensor;

bool is_batch_norm(const CudnnGraph& graph) {
  return graph.operation == CudnnOperation::batch_norm || graph.operation == CudnnOperation::batch_norm_gradient;
}

Index channel_of(const Index& at) { return {0, at[1], 0, 0}; }

/// The statistics that an element is normalised by.
Index group_of(const CudnnGraph& graph, const Index& at) {
  return is_batch_norm(graph) ? channel_of(at) : Index{at[0], 0, 0, 0};
}

/// Each group's mean of `term(index)`.
template <typename Term>
Array means(const CudnnGraph& graph, const Array& x, const Index& groups, const Term& term) {
  Array sums(groups);
  const size_t count = x.values.size() / sums.values.size();
  for_each_index(x.dimensions, [&](const Index& at) { sums[group_of(graph, at)] += term(at); });
  for (double& sum : sums.values) sum /= static_cast<double>(count);
  return sums;
}

}  // namespace

bool supports_norm(const CudnnGraph& graph) {
  const auto& [in, out] = std::tie(graph.inputs, graph.outputs);
  const bool forward = graph.operation == CudnnOperation::batch_norm || graph.operation == CudnnOperation::layer_norm;
  const CudnnTensor& x = in[forward ? 0 : 1];
  const auto require = [](std::initializer_list<CudnnTensor> tensors, const Index& dimensions, bool may_be_bf16) {
    for (const CudnnTensor& tensor : tensors) {
      if (tensor.dimensions != dimensions || !is_nhwc(tensor) || (tensor.bf16 && !may_be_bf16)) {
        fault("a norm's tensor has the wrong shape, layout or type");
      }
    }
  };
  const Index channels{1, x.dimensions[1], 1, 1};
  require({x, in[0], out[0]}, x.dimensions, true);
  require(forward ? std::initializer_list{in[1], in[2]} : std::initializer_list{in[2], out[1], out[2]}, channels,
          false);
  require({forward ? out[1] : in[3], forward ? out[2] : in[4]},
          is_batch_norm(graph) ? channels : Index{x.dimensions[0], 1, 1, 1}, false);
  if (forward && !(graph.epsilon > 0)) return false;
  if (!is_batch_norm(graph)) {
    require_modelled(x.dimensions[2] * x.dimensions[3] == 1, "a layer norm over several axes");
    return graph.epilogue.empty();
  }
  return in[0].bf16 == x.bf16 && out[0].bf16 == x.bf16 && (!x.bf16 || channels[1] % 8 == 0);
}

void normalise(const CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs) {
  const Array& x = inputs[0];
  Array& mean = outputs[1];
  Array& rstd = outputs[2];
  mean = means(graph, x, mean.dimensions, [&](const Index& at) { return x[at]; });
  const auto centred = [&](const Index& at) { return x[at] - mean[group_of(graph, at)]; };
  rstd = means(graph, x, mean.dimensions, [&](const Index& at) { return centred(at) * centred(at); });
  for (double& value : rstd.values) value = 1 / std::sqrt(value + graph.epsilon);
  for_each_index(x.dimensions, [&](const Index& at) {
    outputs[0][at] = (centred(at) * rstd[group_of(graph, at)] * inputs[1][channel_of(at)]) + inputs[2][channel_of(at)];
  });
}

void normalise_back(const CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs) {
  const Array& dy = inputs[0];
  const Array& x = inputs[1];
  const Array& rstd = inputs[4];
  const auto normal = [&](const Index& at) {
    return (x[at] - inputs[3][group_of(graph, at)]) * rstd[group_of(graph, at)];
  };
  const auto dnormal = [&](const Index& at) { return dy[at] * inputs[2][channel_of(at)]; };
  const Array offset = means(graph, x, rstd.dimensions, dnormal);
  const Array slope = means(graph, x, rstd.dimensions, [&](const Index& at) { return dnormal(at) * normal(at); });
  for_each_index(x.dimensions, [&](const Index& at) {
    const Index group = group_of(graph, at);
    outputs[0][at] = (dnormal(at) - offset[group] - (normal(at) * slope[group])) * rstd[group];
    outputs[1][channel_of(at)] += dy[at] * normal(at);
    outputs[2][channel_of(at)] += dy[at];
  });
}

}  // namespace lockstep::standin
