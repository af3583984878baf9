#include "backends/cuda/backend.hpp"

#include <algorithm>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/libraries/cublas.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

// No choice of an algorithm depends on timing or on free memory, so every run is as `reproducible` asks.
class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const BackendOptions& options)
      : gpu_(describe_gpu(device)),
        model_(model_of_gpu(device)),
        precision_(options.bf16 ? Precision::bf16 : Precision::fp32),
        context_{.tf32 = options.tf32, .cublas = &cublas_, .cudnn = CudnnPlans(open_cudnn())} {}

  std::string name() const override { return "cuda"; }
  std::string description() const override {
    return fmt::format("cuda ({}, cuDNN {})", gpu_, context_.cudnn.version());
  }
  std::string arithmetic() const override { return model_; }
  Precision precision() const override { return precision_; }

  std::optional<size_t> free_memory() const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "tell how much memory is free");
    // NCCL's buffers, graphs and kernels' code are allocated at their first use, which is still to come.
    const size_t reserve = total / 64;
    return free - std::min(free, reserve);
  }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return allocate_on_device(bytes); }
  std::unique_ptr<Buffer> allocate_staging(size_t bytes) override { return allocate_pinned(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(); }

  bool has_kernel(const KernelRequest& request) const override { return kernel_exists(request); }
  bool takes_epilogue(const KernelRequest& request) const override { return kernel_takes_epilogue(request); }
  bool sums_rows(const KernelRequest& request) const override { return kernel_sums_rows(request); }
  Kernel prepare(const KernelRequest& request) override { return prepare_kernel(request, context_); }

 private:
  std::string gpu_;
  std::string model_;
  Precision precision_;
  Cublas cublas_;
  Context context_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device, const BackendOptions& options) {
  check(cudaSetDevice(device), fmt::format("open GPU {}", device));
  return std::make_unique<CudaBackend>(device, options);
}

}  // namespace lockstep::cuda
