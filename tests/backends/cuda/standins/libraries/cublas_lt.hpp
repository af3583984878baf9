#pragma once

// What cuBLASLt's descriptors hold, with the defaults that its header gives.

#include <cublasLt.h>

#include <array>
#include <cstdint>

#include "libraries/elements.hpp"

namespace lockstep::standin {

struct BlasLibrary {
  static constexpr const char* kind = "cuBLASLt handle";
};

/// Column-major, of floats or bf16 values.
struct MatrixLayout {
  static constexpr const char* kind = "matrix layout";

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading_dimension = 0;
  bool bf16 = false;
  int32_t batch_count = 1;
  int64_t batch_stride = 0;  ///< In elements.

  size_t bytes() const {
    return (((batch_count - 1) * batch_stride) + ((columns - 1) * leading_dimension) + rows) * element_bytes(bf16);
  }
  int64_t index(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * batch_stride) + (column * leading_dimension) + row;
  }
};

struct MatmulDescription {
  static constexpr const char* kind = "matmul descriptor";

  cublasComputeType_t compute_type = CUBLAS_COMPUTE_32F;
  int32_t transform_a = CUBLAS_OP_N;
  int32_t transform_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;  ///< Of D's type.
};

struct MatmulPreference {
  static constexpr const char* kind = "matmul preference";

  uint64_t max_workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint64_t implementations = ~uint64_t{0};
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};  ///< Of A, B, C and D.
};

}  // namespace lockstep::standin
