#pragma once

#include <cublasLt.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/cuda/status.hpp"
#include "lockstep/core/precision.hpp"

namespace lockstep::cuda {

class Cublas {
 public:
  Cublas();
  cublasLtHandle_t handle() const { return handle_.get(); }

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

/// c [m, n] = a [m, k] · b [k, n], on dense row-major matrices, summed in fp32. A transposed one is stored with its
/// axes swapped.
struct MatmulProblem {
  int64_t batch = 1;  ///< So many products, whose matrices follow each other. Several take no bias.
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool a_transposed = false;
  bool b_transposed = false;
  Precision factors = Precision::fp32;
  Precision result = Precision::fp32;  ///< Of c, the bias and the addend. It is no coarser than the factors'.
  bool bias = false;                   ///< Adds bias [n] to each row.
  bool addend = false;                 ///< Adds a matrix like c.
  bool tf32 = false;                   ///< Whether fp32 factors may be rounded to that.
};

/// Each on a multiple of 256 bytes, as cuBLASLt's heuristic assumes.
struct MatmulAddresses {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* bias = nullptr;
  const void* addend = nullptr;
  void* c = nullptr;
  void* workspace = nullptr;
};

/// A problem with the first algorithm that cuBLASLt's heuristic offers for it.
class Matmul {
 public:
  Matmul(const Cublas& cublas, const MatmulProblem& problem);

  bool has_algorithm() const { return choice_ && (!rest_ || rest_->has_algorithm()); }
  size_t workspace_bytes() const { return std::max(choice_->workspaceSize, rest_ ? rest_->workspace_bytes() : 0); }
  void run(cudaStream_t stream, const MatmulAddresses& addresses) const;

 private:
  using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  struct MatrixBytes {
    size_t a;
    size_t b;
    size_t c;
  };

  MatrixLayout describe_matrix(int64_t rows, int64_t columns, bool transposed, Precision precision) const;
  void choose_algorithm();

  cublasLtHandle_t cublas_;
  MatmulProblem problem_;
  MatrixBytes bytes_;
  int32_t batch_of_call_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout c_;
  std::optional<cublasLtMatmulHeuristicResult_t> choice_;
  std::unique_ptr<const Matmul> rest_;  ///< For what whole calls leave of the batch.
};

}  // namespace lockstep::cuda
