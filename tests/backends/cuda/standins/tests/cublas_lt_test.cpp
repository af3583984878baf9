#include <cublasLt.h>

#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::test;

namespace {

/// By default, [1 3 5; 2 4 6] times the column (1, 10, 100).
struct Matmul {
  std::vector<float> a{1, 2, 3, 4, 5, 6};
  uint64_t a_rows = 2;
  uint64_t a_columns = 3;
  int64_t a_leading = 2;
  cublasOperation_t transform_a = CUBLAS_OP_N;
  cublasComputeType_t compute_type = CUBLAS_COMPUTE_32F;
  std::vector<float> bias;
  size_t a_offset = 0;
  size_t workspace_bytes = 256;
  /// Of a second matrix in `a`, in elements. Both take the same column, and the results lie 256 bytes apart.
  int64_t second_a = 0;
};

cublasLtMatrixLayout_t layout(uint64_t rows, uint64_t columns, int64_t leading) {
  cublasLtMatrixLayout_t made = nullptr;
  must(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, leading));
  return made;
}

void make_batch_of_two(cublasLtMatrixLayout_t matrix, int64_t stride) {
  const int32_t count = 2;
  must(cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
  must(cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
}

template <typename Value>
void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t attribute, Value value) {
  must(cublasLtMatmulDescSetAttribute(description, attribute, static_cast<const void*>(&value), sizeof value));
}

/// The last product, or else the status that refused it.
Numbers multiply(const Matmul& matmul) {
  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  const uint64_t allowed_workspace = 256;
  must(cublasLtCreate(&library));
  must(cublasLtMatmulDescCreate(&description, matmul.compute_type, CUDA_R_32F));
  must(cublasLtMatmulPreferenceCreate(&preference));
  must(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &allowed_workspace,
                                            sizeof allowed_workspace));
  set(description, CUBLASLT_MATMUL_DESC_TRANSA, matmul.transform_a);
  if (!matmul.bias.empty()) {
    set(description, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set<const void*>(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uploaded(matmul.bias));
  }
  auto* a = layout(matmul.a_rows, matmul.a_columns, matmul.a_leading);
  auto* b = layout(3, 1, 3);
  auto* d = layout(2, 1, 2);
  const int64_t last_result = matmul.second_a > 0 ? 64 : 0;
  if (matmul.second_a > 0) {
    make_batch_of_two(a, matmul.second_a);
    make_batch_of_two(b, 0);
    make_batch_of_two(d, last_result);
  }
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(library, description, a, b, d, d, preference, 1, &choice, &found);
  if (status != CUBLAS_STATUS_SUCCESS) return numbers(status);

  const float alpha = 1;
  const float beta = 0;
  float* result = on_device(last_result + 2);
  cudaStream_t stream = new_stream();
  status = cublasLtMatmul(library, description, &alpha, uploaded(matmul.a) + matmul.a_offset, a, uploaded({1, 10, 100}),
                          b, &beta, result, d, result, d, &choice.algo, on_device(64), matmul.workspace_bytes, stream);
  return status == CUBLAS_STATUS_SUCCESS ? downloaded(result + last_result, 2, stream) : numbers(status);
}

Numbers product_of(const Matmul& matmul) {
  return numbers_of([&] { return multiply(matmul); });
}

}  // namespace

TEST_CASE("a matmul follows its layouts, its transposes and its bias") {
  CHECK(product_of({}) == numbers(531, 642));
  CHECK(product_of({.a = {1, 2, 0, 3, 4, 0, 5, 6}, .a_leading = 3}) == numbers(531, 642));
  CHECK(product_of({.a_rows = 3, .a_columns = 2, .a_leading = 3, .transform_a = CUBLAS_OP_T}) == numbers(321, 654));
  CHECK(product_of({.bias = {1000, 2000}}) == numbers(1531, 2642));
}

TEST_CASE("each matrix of a batch lies at its stride, and must be as aligned as the first") {
  std::vector<float> a(70);
  a[64] = 7;
  a[69] = 9;
  CHECK(product_of({.a = a, .second_a = 64}) == numbers(7, 900));
  CHECK_THAT(fault_of([&] { multiply({.a = a, .second_a = 6}); }), ContainsSubstring("second matrix of a matmul's A"));
}

TEST_CASE("only a matmul that allows TF32 loses bits") {
  const std::vector<float> a{1 + 0x1p-12F, 1 + 0x1p-10F, 0, 0, 0, 0};
  CHECK(product_of({.a = a}) == numbers(a[0], a[1]));
  CHECK(product_of({.a = a, .compute_type = CUBLAS_COMPUTE_32F_FAST_TF32}) == numbers(1, a[1]));
}

TEST_CASE("a matmul with bad shapes or too little workspace is refused") {
  CHECK(product_of({.a_leading = 1}) == numbers(CUBLAS_STATUS_INVALID_VALUE));
  CHECK(product_of({.transform_a = CUBLAS_OP_T}) == numbers(CUBLAS_STATUS_INVALID_VALUE));
  CHECK(product_of({.workspace_bytes = 0}) == numbers(CUBLAS_STATUS_INVALID_VALUE));
}

TEST_CASE("a matmul's matrices must be as large and as aligned as it was told") {
  CHECK_THAT(fault_of([] { multiply({.a_leading = 3}); }), ContainsSubstring("A is 32 bytes"));
  CHECK_THAT(fault_of([] { multiply({.bias = {1}}); }), ContainsSubstring("bias is 8 bytes"));
  CHECK_THAT(fault_of([] { multiply({.a = std::vector<float>(10), .a_offset = 4}); }),
             ContainsSubstring("not aligned to 256"));
}
