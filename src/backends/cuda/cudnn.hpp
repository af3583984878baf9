#pragma once

// cuDNN's graph API, behind plain structs. cudnn-frontend takes a minute to compile, so only cudnn.cpp includes it.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace lockstep::cuda {

/// f32 values that start on a multiple of 16 bytes. Dimensions are in PyTorch's order, and strides count elements.
struct CudnnTensor {
  std::array<int64_t, 4> dimensions{};
  std::array<int64_t, 4> strides{};

  auto operator<=>(const CudnnTensor&) const = default;
};

/// Which of a convolution's three tensors is computed from the other two: y, dx or dweight.
enum class ConvolutionPass { forward, input_gradient, weight_gradient };

/// A cross-correlation without bias. As in cuDNN, the count of groups is x's channels over the weight's second axis.
struct ConvolutionGraph {
  ConvolutionPass pass = ConvolutionPass::forward;
  CudnnTensor x;
  CudnnTensor weight;
  CudnnTensor y;
  std::array<int64_t, 2> padding{};
  std::array<int64_t, 2> stride{};
  std::array<int64_t, 2> dilation{};
  /// Whether an engine may round its inputs to TF32. None may round them further, or be non-deterministic.
  bool tf32 = false;
  size_t max_workspace_bytes = 0;

  auto operator<=>(const ConvolutionGraph&) const = default;
};

struct ConvolutionAddresses {
  void* x = nullptr;
  void* weight = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
};

/// It must not outlive the `Cudnn` that made it.
class ConvolutionPlan {
 public:
  virtual ~ConvolutionPlan() = default;
  /// cuDNN's name for it, and its notes on how it computes: "eng67_k2=3 CUDNN_NUMERICAL_NOTE_TENSOR_CORE".
  virtual std::string engine() const = 0;
  virtual size_t workspace_bytes() const = 0;
  /// Queues the pass, which overwrites its result.
  virtual void execute(cudaStream_t stream, const ConvolutionAddresses& addresses) const = 0;
};

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  /// "9.19.0"
  virtual std::string version() const = 0;
  /// Takes the first engine that cuDNN's heuristics offer and the graph allows. Refuses a graph that has none.
  virtual std::unique_ptr<ConvolutionPlan> plan(const ConvolutionGraph& graph) = 0;
};

/// For the current device.
std::unique_ptr<Cudnn> open_cudnn();

/// For a GPU that need not be there, described in cuDNN's JSON form. Its plans cannot be executed.
std::unique_ptr<Cudnn> open_cudnn_for(const std::string& device_properties, int sm_version);

}  // namespace lockstep::cuda
