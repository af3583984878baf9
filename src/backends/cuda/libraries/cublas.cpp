// cuBLASLt's matrices are column-major, so it sees each of ours transposed. It is asked for cᵀ = bᵀ·aᵀ: the same
// memory and the same transpose flags, with the operands swapped.

#include "backends/cuda/libraries/cublas.hpp"

#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/device/stream.hpp"

namespace lockstep::cuda {
namespace {

// What NVIDIA recommends for Hopper, and more than older GPUs use.
constexpr uint64_t max_workspace_bytes = uint64_t{32} << 20U;

// The heuristic reads nothing of the bias but its address's alignment.
alignas(buffer_alignment) constexpr float any_bias = 0;

void check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const bool environment = status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED;
  fail(environment ? ExitCode::bad_input : ExitCode::bug,
       "cuBLASLt cannot {}: {}\n  Run again with CUBLASLT_LOG_LEVEL=1 to see why.", action,
       cublasLtGetStatusString(status));
}

template <typename T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  check(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value), sizeof(T)),
        "describe a matmul");
}

template <typename T>
void prefer(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)), "limit its algorithms");
}

}  // namespace

Cublas::Cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "start");
  handle_.reset(handle);
}

Matmul::Matmul(const Cublas& cublas, const MatmulProblem& problem)
    : cublas_(cublas.handle()),
      a_(describe_matrix(problem.m, problem.k, problem.a_transposed, problem.factors)),
      b_(describe_matrix(problem.k, problem.n, problem.b_transposed, problem.factors)),
      c_(describe_matrix(problem.m, problem.n, false, problem.result)) {
  cublasLtMatmulDesc_t operation = nullptr;
  const cublasComputeType_t compute = problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  check(cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F), "describe a matmul");
  operation_.reset(operation);
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, problem.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, problem.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (problem.bias) {
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &any_bias);
  }
  choose_algorithm(problem);
}

Matmul::MatrixLayout Matmul::describe_matrix(int64_t rows, int64_t columns, bool transposed, Precision precision) {
  if (transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  const cudaDataType type = precision == Precision::bf16 ? CUDA_R_16BF : CUDA_R_32F;
  check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns), "describe a matrix");
  return MatrixLayout(layout);
}

void Matmul::choose_algorithm(const MatmulProblem& problem) {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "limit its algorithms");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  prefer(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, max_workspace_bytes);
  // The compute type alone can be overridden from the environment.
  if (!problem.tf32)
    prefer<uint64_t>(preference, CUBLASLT_MATMUL_PREF_IMPL_MASK, ~CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
  // The other schemes add the parts of a split sum in the result's type.
  if (problem.result == Precision::bf16) {
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(cublas_, operation_.get(), b_.get(), a_.get(), c_.get(),
                                                               c_.get(), preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
  check(status, "choose an algorithm");
  if (found > 0 && best.state == CUBLAS_STATUS_SUCCESS) choice_ = best;
}

void Matmul::run(cudaStream_t stream, const MatmulAddresses& addresses) const {
  if (addresses.bias != nullptr) set(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses.bias);
  const float one = 1;
  const float beta = addresses.addend != nullptr ? 1 : 0;
  const void* addend = addresses.addend != nullptr ? addresses.addend : addresses.c;
  check(cublasLtMatmul(cublas_, operation_.get(), &one, addresses.b, b_.get(), addresses.a, a_.get(), &beta, addend,
                       c_.get(), addresses.c, c_.get(), &choice_->algo, addresses.workspace, workspace_bytes(), stream),
        "multiply two matrices");
}

}  // namespace lockstep::cuda
