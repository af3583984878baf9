#include <cstring>

#include "gpu/gpu.hpp"
#include "libraries/cublas_lt.hpp"

using namespace lockstep::standin;

namespace {

template <typename Object>
cublasStatus_t destroy(const void* handle) {
  LockedGpu()->handles.destroy<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Field>
cublasStatus_t assign(Field& field, const void* value, size_t bytes) {
  if (value == nullptr || bytes != sizeof(Field)) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "an attribute's value does not have the documented size");
  }
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "refused by the stand-in"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* library) {
  const LockedGpu gpu;
  gpu->use_current_device();
  if (gpu->forbid_in_capture("cublasLtCreate") != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  gpu->handles.create<BlasLibrary>(library);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t library) { return destroy<BlasLibrary>(library); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading_dimension) {
  require_modelled(type == CUDA_R_32F || type == CUDA_R_16BF, "a matrix of this type");
  LockedGpu()->handles.create<MatrixLayout>(layout) = {.rows = static_cast<int64_t>(rows),
                                                       .columns = static_cast<int64_t>(columns),
                                                       .leading_dimension = leading_dimension,
                                                       .bf16 = type == CUDA_R_16BF};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<MatrixLayout>(layout); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  const LockedGpu gpu;
  MatrixLayout& state = *gpu->handles.find<MatrixLayout>(layout);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(state.batch_count, value, bytes);
  require_modelled(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "this attribute of a matrix");
  return assign(state.batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  require_modelled(compute_type == CUBLAS_COMPUTE_32F || compute_type == CUBLAS_COMPUTE_32F_FAST_TF32,
                   "this compute type");
  if (scale_type != CUDA_R_32F) return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "this compute type is scaled by floats");
  LockedGpu()->handles.create<MatmulDescription>(description).compute_type = compute_type;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy<MatmulDescription>(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  const LockedGpu gpu;
  MatmulDescription& state = *gpu->handles.find<MatmulDescription>(description);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(state.transform_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return assign(state.transform_b, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(state.epilogue, value, bytes);
  require_modelled(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "this attribute of a matmul");
  return assign(state.bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  LockedGpu()->handles.create<MatmulPreference>(preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<MatmulPreference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  const LockedGpu gpu;
  MatmulPreference& state = *gpu->handles.find<MatmulPreference>(preference);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(state.max_workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(state.reduction_schemes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_IMPL_MASK) return assign(state.implementations, value, bytes);
  const int matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  require_modelled(matrix >= 0 && matrix < std::ssize(state.alignments), "this preference");
  return assign(state.alignments[matrix], value, bytes);
}
