// Takes the place of the back end's cudnn.cpp: graphs computed from the dimensions, strides and types that they hold.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gpu/gpu.hpp"
#include "libraries/cudnn/operations.hpp"
#include "libraries/elements.hpp"

namespace lockstep::standin {
namespace {

using cuda::CudnnAddresses;
using cuda::CudnnEpilogue;
using cuda::CudnnGraph;
using cuda::CudnnTensor;

constexpr size_t tensor_alignment = 16;

/// In the order of `CudnnOperation`.
constexpr std::array operations{
    Operation{"convolution", 2, 1, supports_convolution, convolve},
    Operation{"convolution_input_gradient", 2, 1, supports_convolution, convolve},
    Operation{"convolution_weight_gradient", 2, 1, supports_convolution, convolve},
    Operation{"batch_norm", 3, 3, supports_norm, normalise},
    Operation{"batch_norm_gradient", 5, 3, supports_norm, normalise_back},
    Operation{"layer_norm", 3, 3, supports_norm, normalise},
    Operation{"attention", 3, 2, supports_attention, attend},
    Operation{"attention_gradient", 6, 3, supports_attention, attend_back},
};

const Operation& operation_of(const CudnnGraph& graph) { return operations.at(static_cast<size_t>(graph.operation)); }
bool is_convolution(const CudnnGraph& graph) { return operation_of(graph).compute == convolve; }

int64_t offset_in(const CudnnTensor& tensor, const Index& index) {
  return std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
}

/// How far a ragged one reaches is known only when it runs.
size_t bytes_spanned(const CudnnTensor& tensor) {
  if (tensor.ragged) return tensor_alignment;
  const auto [n, c, h, w] = tensor.dimensions;
  return (offset_in(tensor, {n - 1, c - 1, h - 1, w - 1}) + 1) * element_bytes(tensor.bf16);
}

void validate(const CudnnGraph& graph) {
  const Operation& operation = operation_of(graph);
  if (graph.inputs.size() != operation.inputs + std::ranges::count(graph.epilogue, CudnnEpilogue::add) ||
      graph.outputs.size() != operation.outputs) {
    fault(fmt::format("a {} has the wrong count of tensors", operation.name));
  }
  for (const auto* tensors : {&graph.inputs, &graph.outputs}) {
    for (const CudnnTensor& tensor : *tensors) {
      if (std::ranges::min(tensor.dimensions) < 1 || std::ranges::min(tensor.strides) < 1) {
        fault("a tensor's dimensions and strides must be positive");
      }
    }
  }
  for (size_t input = operation.inputs; input < graph.inputs.size(); ++input) {
    if (graph.inputs[input] != graph.outputs[0]) fault("an addend must be like the result");
  }
}

void run(const CudnnGraph& graph, const CudnnAddresses& addresses) {
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const CudnnTensor& tensor = graph.inputs[i];
    Array& array = inputs.emplace_back(tensor.dimensions);
    for_each_index(tensor.dimensions, [&](const Index& at) {
      const float value = read_element(addresses.inputs[i], tensor.bf16, offset_in(tensor, at));
      array[at] = graph.tf32 ? round_to_tf32(value) : value;
    });
  }
  outputs.reserve(graph.outputs.size());
  for (const CudnnTensor& tensor : graph.outputs) outputs.emplace_back(tensor.dimensions);
  operation_of(graph).compute(graph, inputs, outputs);

  std::vector<double>& first = outputs[0].values;
  size_t addend = operation_of(graph).inputs;
  for (const CudnnEpilogue step : graph.epilogue) {
    if (step == CudnnEpilogue::add) {
      std::ranges::transform(first, inputs[addend++].values, first.begin(), std::plus());
    } else {
      std::ranges::replace_if(first, [](double value) { return value < 0; }, 0);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const CudnnTensor& tensor = graph.outputs[i];
    for_each_index(tensor.dimensions, [&](const Index& at) {
      write_element(addresses.outputs[i], tensor.bf16, offset_in(tensor, at), outputs[i][at]);
    });
  }
}

/// Each sample is run as a graph of its own. Only its own rows are written.
void run_with_lengths(const CudnnGraph& graph, const CudnnAddresses& addresses) {
  const int64_t tokens = graph.inputs[0].dimensions[2];
  for (int64_t sample = 0; sample < graph.inputs[0].dimensions[0]; ++sample) {
    const int64_t length = static_cast<const int32_t*>(addresses.lengths)[sample];
    if (length <= 0) fault("a sample is empty, which cuDNN takes only from 9.25 on");
    if (length > tokens) fault("a sample's length exceeds its tensors");
    CudnnGraph one = graph;
    CudnnAddresses at = addresses;
    auto offsets = addresses.offsets.begin();
    const auto narrow = [&](CudnnTensor& tensor, void*& address) {
      int64_t start = sample * tensor.strides[0];
      if (tensor.ragged) {
        const auto* bounds = static_cast<const int64_t*>(*offsets++) + sample;
        if (bounds[0] < 0 || bounds[0] + (length * tensor.strides[2]) > bounds[1]) fault("ragged samples overlap");
        start = bounds[0];
      }
      address = static_cast<std::byte*>(address) + (start * element_bytes(tensor.bf16));
      tensor.dimensions[0] = 1;
      tensor.dimensions[2] = length;
    };
    for (size_t i = 0; i < one.inputs.size(); ++i) {
      CudnnTensor& input = one.inputs[i];
      narrow(input, at.inputs[i]);
      if (input.ragged) continue;
      for_each_index({1, input.dimensions[1], tokens - length, input.dimensions[3]}, [&](const Index& index) {
        const int64_t offset = offset_in(input, index) + (length * input.strides[2]);
        if (!std::isfinite(read_element(at.inputs[i], input.bf16, offset))) fault("padding is not finite");
      });
    }
    for (size_t i = 0; i < one.outputs.size(); ++i) narrow(one.outputs[i], at.outputs[i]);
    run(one, at);
  }
}

void check_lengths(const Memory& memory, const CudnnGraph& graph, const CudnnAddresses& addresses) {
  const int64_t samples = graph.inputs[0].dimensions[0];
  const auto ragged = std::ranges::count_if(graph.inputs, &CudnnTensor::ragged) +
                      std::ranges::count_if(graph.outputs, &CudnnTensor::ragged);
  if (graph.has_lengths != (addresses.lengths != nullptr) || std::ssize(addresses.offsets) != ragged) {
    fault("a graph is not given the lengths and offsets that it has");
  }
  if (!graph.has_lengths) return;
  memory.require_on_device(addresses.lengths, samples * sizeof(int32_t), tensor_alignment, "a graph's lengths");
  for (const void* offsets : addresses.offsets) {
    memory.require_on_device(offsets, (samples + 1) * sizeof(int64_t), tensor_alignment, "a graph's offsets");
  }
}

void check_memory(const Memory& memory, const CudnnGraph& graph, const CudnnAddresses& addresses) {
  if (addresses.inputs.size() != graph.inputs.size() || addresses.outputs.size() != graph.outputs.size()) {
    fault("a graph is not given one address for each tensor");
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    memory.require_on_device(addresses.inputs[i], bytes_spanned(graph.inputs[i]), tensor_alignment, "a graph's input");
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const size_t bytes = bytes_spanned(graph.outputs[i]);
    memory.require_on_device(addresses.outputs[i], bytes, tensor_alignment, "a graph's output");
    for (size_t input = 0; input < graph.inputs.size(); ++input) {
      if (overlap(addresses.outputs[i], bytes, addresses.inputs[input], bytes_spanned(graph.inputs[input]))) {
        fault("a graph's output overlaps one of its inputs");
      }
    }
  }
}

class Plan final : public cuda::CudnnPlan {
 public:
  Plan(CudnnGraph graph, std::weak_ptr<void> library) : graph_(std::move(graph)), library_(std::move(library)) {}

  std::string engine() const override { return "stand-in"; }

  size_t workspace_bytes() const override {
    return std::min(graph_.max_workspace_bytes, bytes_spanned(graph_.inputs[0]));
  }

  void execute(cudaStream_t stream, const CudnnAddresses& addresses) const override {
    const LockedGpu gpu;
    if (library_.expired()) fault("a plan outlives its cuDNN handle");
    check_memory(gpu->memory, graph_, addresses);
    check_lengths(gpu->memory, graph_, addresses);
    const size_t bytes = workspace_bytes();
    if (bytes != 0) gpu->memory.require_on_device(addresses.workspace, bytes, 128, "a graph's workspace");
    const std::string name = operation_of(graph_).name;
    ++gpu->report[fmt::format("cudnn_{}_{}", graph_.inputs[0].bf16 ? "bf16" : "f32", name)];
    const auto work = [=, graph = graph_] {
      with_scratch(addresses.workspace, bytes, [&] { (graph.has_lengths ? run_with_lengths : run)(graph, addresses); });
    };
    if (gpu->submit(stream, at_once("cuDNN's " + name, work)) != cudaSuccess) fault("a graph cannot be queued");
  }

 private:
  CudnnGraph graph_;
  std::weak_ptr<void> library_;
};

class Library final : public cuda::Cudnn {
 public:
  std::string version() const override { return "stand-in"; }

  cuda::CudnnAnswer plan(const CudnnGraph& graph) override {
    const LockedGpu gpu;
    if (gpu->capture) fault("a graph is planned during a capture");
    validate(graph);
    const bool is_plain = is_convolution(graph) && !graph.inputs[0].bf16;
    if (!operation_of(graph).is_supported(graph) || (gpu->settings.plain_only && !is_plain)) {
      return {.shortfall = fmt::format("the stand-in for cuDNN has no engine for this {}", operation_of(graph).name)};
    }
    return {.plan = std::make_unique<Plan>(graph, alive_)};
  }

 private:
  std::shared_ptr<void> alive_ = std::make_shared<bool>();
};

}  // namespace

bool is_packed(const CudnnTensor& tensor, const Index& axes) {
  int64_t stride = 1;
  for (const int64_t axis : axes) {
    if (tensor.dimensions[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.dimensions[axis];
  }
  return true;
}

}  // namespace lockstep::standin

std::unique_ptr<lockstep::cuda::Cudnn> lockstep::cuda::open_cudnn() {
  standin::LockedGpu()->use_current_device();
  return std::make_unique<standin::Library>();
}
