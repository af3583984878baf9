#pragma once

// cuDNN's graph API, behind plain structs. cudnn-frontend takes a minute to compile, so only cudnn.cpp includes it.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace lockstep::cuda {

/// f32 or bf16 values that start on a multiple of 16 bytes. Strides count elements.
struct CudnnTensor {
  std::array<int64_t, 4> dimensions{};
  std::array<int64_t, 4> strides{};
  bool bf16 = false;
  bool ragged = false;  ///< Each sample starts at an offset of its own, and has only as many rows as its length.

  auto operator<=>(const CudnnTensor&) const = default;
};

/// Each with its inputs and outputs. All compute in f32.
enum class CudnnOperation {
  // Cross-correlations without bias. The count of groups is x's channels over the weight's second axis.
  convolution,                  ///< (x, weight) → (y)
  convolution_input_gradient,   ///< (dy, weight) → (dx)
  convolution_weight_gradient,  ///< (dy, x) → (dweight)
  // Weight and bias are [1, c, 1, 1]. So are a batch norm's statistics; a layer norm's are [n, 1, 1, 1]. Of these,
  // rstd is 1 / √(variance + epsilon).
  batch_norm,           ///< (x, weight, bias) → (y, mean, rstd)
  batch_norm_gradient,  ///< (dy, x, weight, mean, rstd) → (dx, dweight, dbias)
  layer_norm,           ///< As `batch_norm`.
  // All are [samples, heads, tokens, features], but for the scores' log-sum-exp, which has one feature. Keys and values
  // may have fewer heads.
  attention,           ///< (q, k, v) → (y, lse)
  attention_gradient,  ///< (dy, q, k, v, y, lse) → (dq, dk, dv)
};

/// What may follow an operation on its output 0. An `add` takes a further input.
enum class CudnnEpilogue { add, relu };

struct CudnnGraph {
  CudnnOperation operation = CudnnOperation::convolution;
  std::vector<CudnnTensor> inputs;
  std::vector<CudnnTensor> outputs;
  std::vector<CudnnEpilogue> epilogue;

  std::array<int64_t, 2> padding{};  ///< These three are a convolution's.
  std::array<int64_t, 2> stride{};
  std::array<int64_t, 2> dilation{};
  float epsilon = 0;  ///< A norm's.
  float scale = 0;    ///< Attention's, for its scores. So are the next three.
  bool causal = false;
  int64_t window = 0;  ///< How many keys a causal query sees at most; 0 for all.
  /// Each sample has a length of its own. Rows past it must be finite, and what outputs hold there is undefined.
  bool has_lengths = false;

  /// Whether an engine may round f32 inputs to TF32. None may round them further, or be non-deterministic.
  bool tf32 = false;
  size_t max_workspace_bytes = 0;

  auto operator<=>(const CudnnGraph&) const = default;
};

struct CudnnAddresses {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  void* workspace = nullptr;
  void* lengths = nullptr;     ///< If the graph has them: i32 [samples].
  std::vector<void*> offsets;  ///< For each ragged tensor, inputs first: i64 [samples + 1], in elements.
};

/// It must not outlive the `Cudnn` that made it.
class CudnnPlan {
 public:
  virtual ~CudnnPlan() = default;
  /// cuDNN's name for it, and its notes on how it is made and computes: "eng67_k2=3 CUDNN_NUMERICAL_NOTE_TENSOR_CORE".
  virtual std::string engine() const = 0;
  virtual size_t workspace_bytes() const = 0;
  /// Queues the graph, which overwrites its outputs.
  virtual void execute(cudaStream_t stream, const CudnnAddresses& addresses) const = 0;
};

struct CudnnAnswer {
  std::unique_ptr<CudnnPlan> plan;  ///< Null if no engine supports the graph.
  /// One line on why there is no plan, or why its engine is not one of the tuned ones. Otherwise it is empty.
  std::string shortfall;
};

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  /// "9.19.0"
  virtual std::string version() const = 0;
  /// Takes the first engine that cuDNN's heuristics offer and the graph allows. Before it reports a shortfall, it
  /// makes sure that cuDNN can compile at all, and throws if not.
  virtual CudnnAnswer plan(const CudnnGraph& graph) = 0;
};

/// For the current device.
std::unique_ptr<Cudnn> open_cudnn();

/// For a GPU that need not be there, described in cuDNN's JSON form. Its plans cannot be executed.
std::unique_ptr<Cudnn> open_cudnn_for(const std::string& device_properties, int sm_version);

}  // namespace lockstep::cuda
