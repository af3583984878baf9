#include "backends/cuda/backend.hpp"

#include <algorithm>
#include <array>

#include "backends/cuda/cublas.hpp"
#include "backends/cuda/gpu.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

struct Entry {
  std::string_view op;
  Kernel (*prepare)(const KernelRequest&, Context&);
};

constexpr std::array kernels{
    Entry{"bias_gradient", prepare_bias_gradient},
    Entry{"conv2d", prepare_conv2d},
    Entry{"conv2d_input_gradient", prepare_conv2d_input_gradient},
    Entry{"conv2d_weight_gradient", prepare_conv2d_weight_gradient},
    Entry{"decide", prepare_decide},
    Entry{"dropout", prepare_dropout},
    Entry{"add_fixed_point", prepare_add_fixed_point},
    Entry{"from_fixed_point", prepare_from_fixed_point},
    Entry{"linear", prepare_linear},
    Entry{"linear_input_gradient", prepare_linear_input_gradient},
    Entry{"linear_weight_gradient", prepare_linear_weight_gradient},
    Entry{"cross_entropy", prepare_cross_entropy},
    Entry{"squared_error", prepare_squared_error},
    Entry{"pointwise", prepare_pointwise},
    Entry{"max_pool2d", prepare_max_pool2d},
    Entry{"max_pool2d_gradient", prepare_max_pool2d_gradient},
    Entry{"reorder", prepare_reorder},
    Entry{"add_to_tally", prepare_add_to_tally},
    Entry{"check_finite", prepare_check_finite},
    Entry{"sum_squares", prepare_sum_squares},
    Entry{"unit_statistics", prepare_unit_statistics},
    Entry{"update", prepare_update},
};

// No choice of an algorithm depends on timing or on free memory, so every run is as `reproducible` asks.
class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const BackendOptions& options)
      : gpu_(describe_gpu(device)), context_{.tf32 = options.tf32, .cublas = &cublas_, .cudnn = cudnn_.get()} {}

  std::string name() const override { return "cuda"; }
  std::string description() const override { return fmt::format("cuda ({}, cuDNN {})", gpu_, cudnn_->version()); }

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

  Kernel prepare(const KernelRequest& request) override {
    const auto* entry = std::ranges::find(kernels, request.op->kind(), &Entry::op);
    expect(entry != kernels.end(), fmt::format("the CUDA back end has a kernel for {}", request.op->kind()));
    return entry->prepare(request, context_);
  }

 private:
  std::string gpu_;
  Cublas cublas_;
  std::unique_ptr<Cudnn> cudnn_ = open_cudnn();
  Context context_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device, const BackendOptions& options) {
  check(cudaSetDevice(device), fmt::format("open GPU {}", device));
  return std::make_unique<CudaBackend>(device, options);
}

}  // namespace lockstep::cuda
