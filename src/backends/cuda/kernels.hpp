#pragma once

#include "backends/cuda/libraries/cudnn_plans.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

class Cublas;

/// What the kernels of one back end share.
struct Context {
  bool tf32 = false;
  const Cublas* cublas = nullptr;
  CudnnPlans cudnn;

  /// Under bf16, TF32 serves where a library has nothing in bf16.
  bool allows_tf32(const KernelRequest& request) const { return tf32 || request.precision == Precision::bf16; }
  /// cuDNN's tensor-core kernels are written for channels-last, and its plain fp32 ones for row-major.
  Layout convolution_layout(const KernelRequest& request) const {
    return allows_tf32(request) ? Layout::channels_last : Layout::row_major;
  }
};

bool kernel_exists(const KernelRequest& request);
/// Whether the op's kernel applies the request's epilogue without another pass over memory.
bool kernel_takes_epilogue(const KernelRequest& request);
/// Likewise for the sum of its result's rows.
bool kernel_sums_rows(const KernelRequest& request);

/// Calls `prepare_<op>`, from the table in kernels.cpp.
Kernel prepare_kernel(const KernelRequest& request, Context& context);

}  // namespace lockstep::cuda
