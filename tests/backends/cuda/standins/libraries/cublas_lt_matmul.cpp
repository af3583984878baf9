// D = alpha op(A) op(B) + beta C + bias, by an algorithm that takes all that its caller allowed.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "gpu/gpu.hpp"
#include "libraries/cublas_lt.hpp"

using namespace lockstep::standin;

namespace {

struct Problem {
  MatmulDescription description;
  MatrixLayout a, b, c, d;

  bool transposes_a() const { return description.transform_a != CUBLAS_OP_N; }
  bool transposes_b() const { return description.transform_b != CUBLAS_OP_N; }
  bool has_bias() const { return description.epilogue == CUBLASLT_EPILOGUE_BIAS; }
  int64_t depth() const { return transposes_a() ? a.rows : a.columns; }
  std::array<int64_t, 3> sizes() const { return {d.rows, d.columns, depth()}; }
};

/// What a `cublasLtMatmulAlgo_t` holds.
struct Algorithm {
  std::array<int64_t, 3> sizes;
  uint64_t workspace_bytes;
  std::array<uint32_t, 4> alignments;
  uint64_t bias_alignment;
  uint32_t epilogue;
  uint16_t rounds_to_tf32;
  uint16_t rounds_each_sum;  ///< To D's type, as a split sum may be.
};

struct Operands {
  float alpha, beta;
  const void *a, *b, *c;
  void* d;
};

cublasStatus_t validate(const Problem& problem) {
  require_modelled(problem.has_bias() || problem.description.epilogue == CUBLASLT_EPILOGUE_DEFAULT, "this epilogue");
  for (const MatrixLayout& layout : {problem.a, problem.b, problem.c, problem.d}) {
    if (layout.rows < 1 || layout.columns < 1) return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix is empty");
    if (layout.leading_dimension < layout.rows) {
      return refuse(CUBLAS_STATUS_INVALID_VALUE, "a leading dimension is less than its matrix's rows");
    }
    if (layout.batch_count < 1 || layout.batch_count != problem.d.batch_count) {
      return refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices of a matmul differ in their batch counts");
    }
  }
  // The documentation promises no count, and a grid has no more layers.
  if (problem.d.batch_count > 65535) return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a batch has too many matrices");
  const auto shape = [](const MatrixLayout& layout, bool transposed) {
    return transposed ? std::pair(layout.columns, layout.rows) : std::pair(layout.rows, layout.columns);
  };
  const auto [m, n, k] = problem.sizes();
  if (shape(problem.a, problem.transposes_a()) != std::pair(m, k) ||
      shape(problem.b, problem.transposes_b()) != std::pair(k, n) || shape(problem.c, false) != std::pair(m, n)) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "the shapes of a matmul do not fit together");
  }
  if (problem.a.bf16 != problem.b.bf16 || problem.c.bf16 != problem.d.bf16 || (problem.d.bf16 && !problem.a.bf16) ||
      (problem.a.bf16 && problem.description.compute_type != CUBLAS_COMPUTE_32F)) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the types of a matmul do not fit together");
  }
  return CUBLAS_STATUS_SUCCESS;
}

Problem find_problem(const Handles& handles, cublasLtHandle_t library, cublasLtMatmulDesc_t description,
                     const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  handles.find<BlasLibrary>(library);
  const auto layout = [&](size_t index) { return *handles.find<MatrixLayout>(layouts[index]); };
  return {*handles.find<MatmulDescription>(description), layout(0), layout(1), layout(2), layout(3)};
}

void check_memory(const Memory& memory, const Problem& problem, const Algorithm& algorithm, const Operands& operands) {
  const auto require = [&](const void* first, const MatrixLayout& layout, uint32_t alignment, const char* name) {
    memory.require_on_device(first, layout.bytes(), alignment, name);
    if (layout.batch_count > 1 && layout.batch_stride * element_bytes(layout.bf16) % alignment != 0) {
      fault(fmt::format("the second matrix of {} is not aligned to {} bytes", name, alignment));
    }
  };
  require(operands.a, problem.a, algorithm.alignments[0], "a matmul's A");
  require(operands.b, problem.b, algorithm.alignments[1], "a matmul's B");
  if (operands.beta != 0) require(operands.c, problem.c, algorithm.alignments[2], "a matmul's C");
  require(operands.d, problem.d, algorithm.alignments[3], "a matmul's D");
  if (problem.has_bias()) {
    memory.require_on_device(problem.description.bias, problem.d.rows * element_bytes(problem.d.bf16),
                             algorithm.bias_alignment, "a matmul's bias");
  }
  if (overlap(operands.d, problem.d.bytes(), operands.a, problem.a.bytes()) ||
      overlap(operands.d, problem.d.bytes(), operands.b, problem.b.bytes())) {
    fault("a matmul's D overlaps its A or B");
  }
}

void multiply(const Problem& problem, const Algorithm& algorithm, const Operands& operands, int64_t batch) {
  const auto element = [&](const void* matrix, const MatrixLayout& layout, bool transposed, int64_t i, int64_t j) {
    const float value =
        read_element(matrix, layout.bf16, transposed ? layout.index(batch, j, i) : layout.index(batch, i, j));
    return static_cast<double>(algorithm.rounds_to_tf32 != 0 ? round_to_tf32(value) : value);
  };
  const auto [m, n, k] = problem.sizes();
  // Each element is read and rounded once, and not once for each product.
  std::vector<double> a_rows(m * k);
  std::vector<double> b_column(k);
  for (int64_t i = 0; i < m * k; ++i) a_rows[i] = element(operands.a, problem.a, problem.transposes_a(), i / k, i % k);
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t i = 0; i < k; ++i) b_column[i] = element(operands.b, problem.b, problem.transposes_b(), i, column);
    for (int64_t row = 0; row < m; ++row) {
      double sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        sum += a_rows[(row * k) + i] * b_column[i];
        if (algorithm.rounds_each_sum != 0) sum = __bfloat162float(__float2bfloat16_rn(static_cast<float>(sum)));
      }
      sum *= operands.alpha;
      const bool bf16 = problem.d.bf16;
      if (operands.beta != 0)
        sum += operands.beta * read_element(operands.c, bf16, problem.c.index(batch, row, column));
      if (problem.has_bias()) sum += read_element(problem.description.bias, bf16, row);
      write_element(operands.d, bf16, problem.d.index(batch, row, column), sum);
    }
  }
}

}  // namespace

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t library, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const LockedGpu gpu;
  if (wanted < 1) return refuse(CUBLAS_STATUS_INVALID_VALUE, "no algorithm is asked for");
  const Problem problem = find_problem(gpu->handles, library, description, {a, b, c, d});
  if (const cublasStatus_t status = validate(problem)) return status;
  if (gpu->settings.plain_only && (problem.has_bias() || problem.a.bf16)) return CUBLAS_STATUS_NOT_SUPPORTED;

  const MatmulPreference& limits = *gpu->handles.find<MatmulPreference>(preference);
  const auto allows = [&](uint64_t flags) {
    return ((flags | CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_32F) & ~limits.implementations) == 0;
  };
  const bool tf32 = problem.description.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 &&
                    allows(CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32);
  if (!tf32 && !allows(CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA | CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_32F)) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the preference excludes every implementation");
  }
  const bool sums_in_result = (limits.reduction_schemes & ~uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}) != 0;
  // The heuristic takes the bias's alignment from the pointer that it sees.
  const auto bias = reinterpret_cast<uintptr_t>(problem.description.bias);
  const Algorithm algorithm{.sizes = problem.sizes(),
                            .workspace_bytes = std::min<uint64_t>(limits.max_workspace_bytes, problem.d.bytes()),
                            .alignments = limits.alignments,
                            .bias_alignment = uint64_t{1} << std::countr_zero(bias | 256U),
                            .epilogue = problem.description.epilogue,
                            .rounds_to_tf32 = tf32,
                            .rounds_each_sum = problem.d.bf16 && sums_in_result};
  results[0] = {.algo = std::bit_cast<cublasLtMatmulAlgo_t>(algorithm),
                .workspaceSize = algorithm.workspace_bytes,
                .state = CUBLAS_STATUS_SUCCESS};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  require_modelled(chosen != nullptr, "a matmul that picks its own algorithm");
  const LockedGpu gpu;
  const Problem problem = find_problem(gpu->handles, library, description, {a_layout, b_layout, c_layout, d_layout});
  if (const cublasStatus_t status = validate(problem)) return status;
  const auto algorithm = std::bit_cast<Algorithm>(*chosen);
  if (algorithm.sizes != problem.sizes() || algorithm.epilogue != problem.description.epilogue) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "the algorithm was chosen for another matmul");
  }
  if (workspace_bytes < algorithm.workspace_bytes) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matmul's workspace is smaller than its algorithm needs");
  }
  if (workspace_bytes != 0) gpu->memory.require_on_device(workspace, workspace_bytes, 256, "a matmul's workspace");

  const Operands operands{.alpha = *static_cast<const float*>(alpha),
                          .beta = *static_cast<const float*>(beta),
                          .a = a,
                          .b = b,
                          .c = c,
                          .d = d};
  check_memory(gpu->memory, problem, algorithm, operands);
  ++gpu->report[problem.a.bf16 ? "bf16_matmuls" : "f32_matmuls"];
  const auto run = [=] {
    with_scratch(workspace, workspace_bytes, [&] {
      for (int64_t batch = 0; batch < problem.d.batch_count; ++batch) multiply(problem, algorithm, operands, batch);
    });
  };
  const bool queued = gpu->submit(stream, at_once("a matmul", run)) == cudaSuccess;
  return queued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
