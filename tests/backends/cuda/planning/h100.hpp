#pragma once

// The real cuDNN plans for an H100 that is not there. A plan that builds shows that the graph is supported, with the
// engines that lockstep allows. It does not show that its results are right.

#include "backends/cuda/kernels.hpp"
#include "lockstep/device/backend.hpp"

namespace lockstep::cuda {

std::unique_ptr<Cudnn> open_h100();

/// Prepares the CUDA back end's kernels, and can run none.
class PlanningBackend : public Backend {
 public:
  /// Only a convolution has no kernel of ours to fall back on, and the others take a second each to plan.
  enum class Scope { convolutions, everything };

  explicit PlanningBackend(const BackendOptions& options, Scope scope = Scope::everything)
      : bf16_(options.bf16), scope_(scope), context_{.tf32 = options.tf32, .cudnn = CudnnPlans(open_h100())} {}

  const std::map<CudnnGraph, CudnnAnswer>& answers() const { return context_.cudnn.answers(); }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return "cuda (planning only)"; }
  Precision precision() const override { return bf16_ ? Precision::bf16 : Precision::fp32; }
  std::optional<size_t> free_memory() const override { return 0; }
  std::unique_ptr<Buffer> allocate(size_t /*bytes*/) override { return nullptr; }
  std::unique_ptr<Buffer> allocate_staging(size_t /*bytes*/) override { return nullptr; }
  std::unique_ptr<Stream> make_stream() override { return nullptr; }
  std::unique_ptr<Event> make_event() override { return nullptr; }
  bool has_kernel(const KernelRequest& request) const override { return kernel_exists(request); }
  bool takes_epilogue(const KernelRequest& request) const override { return kernel_takes_epilogue(request); }
  bool sums_rows(const KernelRequest& request) const override { return kernel_sums_rows(request); }
  Kernel prepare(const KernelRequest& request) override;

 private:
  bool bf16_;
  Scope scope_;
  Context context_;
};

}  // namespace lockstep::cuda
