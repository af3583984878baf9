#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <optional>

#include "backends/cuda/status.hpp"

namespace lockstep::cuda {

class Cublas {
 public:
  Cublas();
  cublasLtHandle_t handle() const { return handle_.get(); }

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

/// c [m, n] = a [m, k] · b [k, n], on dense row-major f32 matrices. A transposed one is stored with its axes swapped.
struct MatmulProblem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool a_transposed = false;
  bool b_transposed = false;
  bool bias = false;  ///< Adds bias [n] to each row.
  bool tf32 = false;
};

/// Each on a multiple of 256 bytes, as cuBLASLt's heuristic assumes.
struct MatmulAddresses {
  const float* a = nullptr;
  const float* b = nullptr;
  const float* bias = nullptr;
  float* c = nullptr;
  void* workspace = nullptr;
};

/// A problem with the first algorithm that cuBLASLt's heuristic offers for it.
class Matmul {
 public:
  Matmul(const Cublas& cublas, const MatmulProblem& problem);

  bool has_algorithm() const { return choice_.has_value(); }
  size_t workspace_bytes() const { return choice_->workspaceSize; }
  void run(cudaStream_t stream, const MatmulAddresses& addresses) const;

 private:
  using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static MatrixLayout describe_matrix(int64_t rows, int64_t columns, bool transposed);
  void choose_algorithm(bool tf32);

  cublasLtHandle_t cublas_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout c_;
  std::optional<cublasLtMatmulHeuristicResult_t> choice_;
};

}  // namespace lockstep::cuda
