#include "backends/cuda/planning/h100.hpp"

#include <dlfcn.h>

#include "lockstep/core/files.hpp"

namespace lockstep::cuda {

std::unique_ptr<Cudnn> open_h100() {
  // Once it is loaded, it is the libcuda.so.1 that cuDNN finds, even beside a real driver.
  expect(dlopen(PLANNING_DRIVER, RTLD_NOW) != nullptr, "the driver for planning loads");
  return open_cudnn_for(read_file(H100_PROPERTIES, size_t{1} << 16U, ExitCode::bug), 90);
}

Kernel PlanningBackend::prepare(const KernelRequest& request) {
  const std::string_view kind = request.op->kind();
  // cuBLASLt's heuristic needs a device. This is what a product states once that has found an algorithm.
  if (kind.starts_with("linear")) {
    const bool adds_fp32 = !request.epilogue.empty() && request.input_precisions.back() == Precision::fp32;
    const Precision result = adds_fp32 || kind == "linear_weight_gradient" ? Precision::fp32 : request.precision;
    Kernel kernel{.input_precisions = {request.precision, request.precision},
                  .output_precisions = {result},
                  .accumulated = request.accumulated};
    kernel.input_precisions.resize(request.inputs.size(), result);
    return kernel;
  }
  // It uploads its scales, which needs a device too.
  if (kind == "normalize") {
    return {.output_layouts = {context_.convolution_layout(request)}, .output_precisions = {request.precision}};
  }
  if (kind == "constant") return {};  // Likewise its values.
  if (scope_ == Scope::convolutions && !kind.starts_with("conv2d")) return {};
  return prepare_kernel(request, context_);
}

}  // namespace lockstep::cuda
