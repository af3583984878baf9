// cuBLASLt's matrices are column-major, so it sees each of ours transposed. It is asked for cᵀ = bᵀ·aᵀ: the same
// memory and the same transpose flags, with the operands swapped.

#include "backends/cuda/libraries/cublas.hpp"

#include <numeric>
#include <utility>

#include "lockstep/core/error.hpp"
#include "lockstep/device/stream.hpp"

namespace lockstep::cuda {
namespace {

// What NVIDIA recommends for Hopper, and more than older GPUs use.
constexpr uint64_t max_workspace_bytes = uint64_t{32} << 20U;

// Its kernels give each matrix a layer of their grid, and a grid has at most 65,535. A multiple of 256 keeps the next
// call's matrices aligned.
constexpr int64_t max_batch_of_call = 32768;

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
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, T value) {
  check(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof(value)), "describe a batch of matrices");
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
      problem_(problem),
      bytes_{.a = stored_bytes({{problem.m, problem.k}}, problem.factors),
             .b = stored_bytes({{problem.k, problem.n}}, problem.factors),
             .c = stored_bytes({{problem.m, problem.n}}, problem.result)},
      batch_of_call_(static_cast<int32_t>(std::min(problem.batch, max_batch_of_call))),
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
  choose_algorithm();
  MatmulProblem rest = problem;
  rest.batch %= batch_of_call_;
  if (rest.batch > 0) rest_ = std::make_unique<const Matmul>(cublas, rest);
}

Matmul::MatrixLayout Matmul::describe_matrix(int64_t rows, int64_t columns, bool transposed,
                                             Precision precision) const {
  if (transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  const cudaDataType type = precision == Precision::bf16 ? CUDA_R_16BF : CUDA_R_32F;
  check(cublasLtMatrixLayoutCreate(&layout, type, columns, rows, columns), "describe a matrix");
  MatrixLayout owner(layout);
  if (batch_of_call_ > 1) {
    set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_of_call_);
    set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }
  return owner;
}

void Matmul::choose_algorithm() {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "limit its algorithms");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  prefer(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, max_workspace_bytes);
  // The compute type alone can be overridden from the environment.
  if (!problem_.tf32)
    prefer<uint64_t>(preference, CUBLASLT_MATMUL_PREF_IMPL_MASK, ~CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
  // The other schemes add the parts of a split sum in the result's type.
  if (problem_.result == Precision::bf16) {
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  // The later matrices of a batch are only as aligned as their size makes them.
  if (batch_of_call_ > 1) {
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, std::gcd(bytes_.b, buffer_alignment));
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, std::gcd(bytes_.a, buffer_alignment));
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, std::gcd(bytes_.c, buffer_alignment));
    prefer<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, std::gcd(bytes_.c, buffer_alignment));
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
  MatmulAddresses at = addresses;
  for (int64_t call = 0; call < problem_.batch / batch_of_call_; ++call) {
    const void* addend = at.addend != nullptr ? at.addend : at.c;
    check(cublasLtMatmul(cublas_, operation_.get(), &one, at.b, b_.get(), at.a, a_.get(), &beta, addend, c_.get(), at.c,
                         c_.get(), &choice_->algo, at.workspace, choice_->workspaceSize, stream),
          "multiply two matrices");
    at.a = static_cast<const std::byte*>(at.a) + (batch_of_call_ * bytes_.a);
    at.b = static_cast<const std::byte*>(at.b) + (batch_of_call_ * bytes_.b);
    at.c = static_cast<std::byte*>(at.c) + (batch_of_call_ * bytes_.c);
    if (at.addend != nullptr) at.addend = static_cast<const std::byte*>(at.addend) + (batch_of_call_ * bytes_.c);
  }
  if (rest_) rest_->run(stream, at);
}

}  // namespace lockstep::cuda
