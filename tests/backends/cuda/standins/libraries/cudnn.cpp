// Takes the place of the back end's cudnn.cpp: convolutions computed from the dimensions and strides in their graphs.

#include "backends/cuda/cudnn.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "gpu/gpu.hpp"
#include "libraries/tf32.hpp"

namespace lockstep::standin {
namespace {

using cuda::ConvolutionAddresses;
using cuda::ConvolutionGraph;
using cuda::ConvolutionPass;
using cuda::CudnnTensor;
using Index = std::array<int64_t, 4>;

constexpr size_t tensor_alignment = 16;

int64_t elements_of(const CudnnTensor& tensor) {
  const auto [n, c, h, w] = tensor.dimensions;
  return n * c * h * w;
}

int64_t offset_in(const CudnnTensor& tensor, const Index& index) {
  return std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
}

/// Whether the axes, listed from the fastest, follow each other without gaps. An axis of one element has any stride.
bool is_packed(const CudnnTensor& tensor, const Index& axes) {
  int64_t stride = 1;
  for (const int64_t axis : axes) {
    if (tensor.dimensions[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.dimensions[axis];
  }
  return true;
}

void validate(const ConvolutionGraph& graph) {
  const std::array tensors{graph.x, graph.weight, graph.y};
  for (const CudnnTensor& tensor : tensors) {
    if (std::ranges::min(tensor.dimensions) < 1 || std::ranges::min(tensor.strides) < 1) {
      fault("a convolution's dimensions and strides must be positive");
    }
  }
  const auto all_packed = [&](const Index& axes) {
    return std::ranges::all_of(tensors, [&](const CudnnTensor& tensor) { return is_packed(tensor, axes); });
  };
  if (!all_packed({3, 2, 1, 0}) && !all_packed({1, 3, 2, 0})) {
    fault("a convolution's tensors must be packed, all as NCHW or all as NHWC");
  }

  const Index& x = graph.x.dimensions;
  const Index& weight = graph.weight.dimensions;
  if (x[1] % weight[1] != 0 || weight[0] % (x[1] / weight[1]) != 0) fault("a convolution's groups are unequal");
  Index y{x[0], weight[0]};
  for (const size_t axis : {0, 1}) {
    if (graph.padding[axis] < 0 || graph.stride[axis] < 1 || graph.dilation[axis] < 1) {
      fault("a convolution's padding, stride or dilation is out of range");
    }
    const int64_t room = x[axis + 2] + (2 * graph.padding[axis]) - ((weight[axis + 2] - 1) * graph.dilation[axis]) - 1;
    y[axis + 2] = room < 0 ? 0 : (room / graph.stride[axis]) + 1;
  }
  if (y != graph.y.dimensions) fault("a convolution's y does not have the shape that its x and weight give");
}

/// Where one term of a convolution has its factors: y gets x times weight.
struct Term {
  int64_t x, weight, y;
};

template <typename Visit>
void for_each_term_of(const ConvolutionGraph& graph, const Index& y, const Visit& visit) {
  const auto [filters, channels, height, width] = graph.weight.dimensions;
  const int64_t group = y[1] / (filters / (graph.x.dimensions[1] / channels));
  for (int64_t r = 0; r < height; ++r) {
    const int64_t row = (y[2] * graph.stride[0]) - graph.padding[0] + (r * graph.dilation[0]);
    if (row < 0 || row >= graph.x.dimensions[2]) continue;
    for (int64_t s = 0; s < width; ++s) {
      const int64_t column = (y[3] * graph.stride[1]) - graph.padding[1] + (s * graph.dilation[1]);
      if (column < 0 || column >= graph.x.dimensions[3]) continue;
      Term term{.x = offset_in(graph.x, {y[0], group * channels, row, column}),
                .weight = offset_in(graph.weight, {y[1], 0, r, s}),
                .y = offset_in(graph.y, y)};
      for (int64_t c = 0; c < channels; ++c, term.x += graph.x.strides[1], term.weight += graph.weight.strides[1]) {
        visit(term);
      }
    }
  }
}

struct Operand {
  float* data;
  int64_t elements;
  int64_t Term::* offset;

  size_t bytes() const { return elements * sizeof(float); }
};

/// The pass's result, and then the two tensors that it multiplies.
std::array<Operand, 3> operands_of(const ConvolutionGraph& graph, const ConvolutionAddresses& addresses) {
  const Operand x{static_cast<float*>(addresses.x), elements_of(graph.x), &Term::x};
  const Operand weight{static_cast<float*>(addresses.weight), elements_of(graph.weight), &Term::weight};
  const Operand y{static_cast<float*>(addresses.y), elements_of(graph.y), &Term::y};
  if (graph.pass == ConvolutionPass::forward) return {y, x, weight};
  if (graph.pass == ConvolutionPass::input_gradient) return {x, y, weight};
  return {weight, x, y};
}

void convolve(const ConvolutionGraph& graph, const Operand& result, const Operand& left, const Operand& right) {
  const auto factor = [&](const Operand& operand, const Term& term) -> double {
    const float value = operand.data[term.*operand.offset];
    return graph.tf32 ? round_to_tf32(value) : value;
  };
  std::vector<double> sums(result.elements);
  const auto [samples, filters, height, width] = graph.y.dimensions;
  for (int64_t i = 0; i < samples * filters * height * width; ++i) {
    const Index y{i / (width * height * filters), i / (width * height) % filters, i / width % height, i % width};
    for_each_term_of(graph, y,
                     [&](const Term& term) { sums[term.*result.offset] += factor(left, term) * factor(right, term); });
  }
  std::ranges::copy(sums, result.data);
}

class Plan final : public cuda::ConvolutionPlan {
 public:
  Plan(const ConvolutionGraph& graph, std::weak_ptr<void> library) : graph_(graph), library_(std::move(library)) {}

  std::string engine() const override { return "stand-in"; }

  size_t workspace_bytes() const override {
    return std::min(graph_.max_workspace_bytes, elements_of(graph_.x) * sizeof(float));
  }

  void execute(cudaStream_t stream, const ConvolutionAddresses& addresses) const override {
    const LockedGpu gpu;
    if (library_.expired()) fault("a convolution's plan outlives its cuDNN handle");
    const std::array operands = operands_of(graph_, addresses);
    const Operand& result = operands[0];
    for (const Operand& operand : operands) {
      gpu->memory.require_on_device(operand.data, operand.bytes(), tensor_alignment, "a convolution's tensor");
      if (&operand != &result && overlap(result.data, result.bytes(), operand.data, operand.bytes())) {
        fault("a convolution's result overlaps one of its inputs");
      }
    }
    const size_t bytes = workspace_bytes();
    if (bytes != 0) gpu->memory.require_on_device(addresses.workspace, bytes, 128, "a convolution's workspace");
    const auto run = [=, graph = graph_] {
      with_scratch(addresses.workspace, bytes, [&] { convolve(graph, operands[0], operands[1], operands[2]); });
    };
    if (gpu->submit(stream, at_once("a convolution", run)) != cudaSuccess) fault("a convolution cannot be queued");
  }

 private:
  ConvolutionGraph graph_;
  std::weak_ptr<void> library_;
};

class Library final : public cuda::Cudnn {
 public:
  std::string version() const override { return "stand-in"; }

  std::unique_ptr<cuda::ConvolutionPlan> plan(const ConvolutionGraph& graph) override {
    if (LockedGpu()->capture) fault("a convolution is planned during a capture");
    validate(graph);
    return std::make_unique<Plan>(graph, alive_);
  }

 private:
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
};

}  // namespace
}  // namespace lockstep::standin

std::unique_ptr<lockstep::cuda::Cudnn> lockstep::cuda::open_cudnn() {
  standin::LockedGpu()->use_current_device();
  return std::make_unique<standin::Library>();
}
