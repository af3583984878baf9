#pragma once

// cuDNN's operations, in double precision, on tensors that have been read by their strides.

#include <array>
#include <vector>

#include "backends/cuda/libraries/cudnn.hpp"

namespace lockstep::standin {

using Index = std::array<int64_t, 4>;

/// Dense and row-major. It starts as zeros.
struct Array {
  explicit Array(const Index& sizes) : dimensions(sizes), values(sizes[0] * sizes[1] * sizes[2] * sizes[3]) {}

  int64_t offset(const Index& at) const {
    return (((((at[0] * dimensions[1]) + at[1]) * dimensions[2]) + at[2]) * dimensions[3]) + at[3];
  }
  double& operator[](const Index& at) { return values[offset(at)]; }
  double operator[](const Index& at) const { return values[offset(at)]; }

  Index dimensions;
  std::vector<double> values;
};

template <typename Visit>
void for_each_index(const Index& dimensions, const Visit& visit) {
  for (Index at{}; at[0] < dimensions[0]; ++at[0]) {
    for (at[1] = 0; at[1] < dimensions[1]; ++at[1]) {
      for (at[2] = 0; at[2] < dimensions[2]; ++at[2]) {
        for (at[3] = 0; at[3] < dimensions[3]; ++at[3]) visit(at);
      }
    }
  }
}

/// Whether the axes, listed from the fastest, follow each other without gaps. An axis of one element has any stride.
bool is_packed(const cuda::CudnnTensor& tensor, const Index& axes);
inline bool is_nchw(const cuda::CudnnTensor& tensor) { return is_packed(tensor, {3, 2, 1, 0}); }
inline bool is_nhwc(const cuda::CudnnTensor& tensor) { return is_packed(tensor, {1, 3, 2, 0}); }

struct Operation {
  const char* name;
  size_t inputs;
  size_t outputs;
  /// Whether an H100 has an engine. Faults over a graph that makes no sense, which the real planner may let through.
  bool (*is_supported)(const cuda::CudnnGraph& graph);
  void (*compute)(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);
};

/// Each serves the gradients too.
bool supports_convolution(const cuda::CudnnGraph& graph);
bool supports_norm(const cuda::CudnnGraph& graph);
bool supports_attention(const cuda::CudnnGraph& graph);

void convolve(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);
void normalise(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);
void normalise_back(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);
void attend(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);
void attend_back(const cuda::CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs);

}  // namespace lockstep::standin
