#pragma once

#include "backends/cuda/call.hpp"
#include "backends/cuda/layout.hpp"

namespace lockstep::cuda {

/// (x − centre) · scale + shift, by each unit's own three numbers. The first two may be null together, or all three.
struct UnitScaling {
  Units shape;
  const float* centre = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
};

/// One pass over memory that scales a tensor's units, and then applies a chain of pointwise functions.
class Epilogue {
 public:
  /// For output 0 of the request, whose last inputs are the operands.
  Epilogue(const KernelRequest& request, std::vector<ops::PointwiseFunction> functions);
  explicit Epilogue(const KernelRequest& request) : Epilogue(request, request.epilogue) {}

  /// `kernel`, taking the operands in the layout of its output 0 and in the precisions that they have.
  Kernel with_operands(Kernel kernel) const;
  /// From `x`, which may be output 0 itself, to output 0.
  void run(const Call& call, Values x, const UnitScaling& scaling = {}) const;

 private:
  std::vector<ops::PointwiseFunction> functions_;
  std::vector<Precision> operands_;
  size_t first_operand_;
  int64_t count_;
};

/// The precision of a value in `start` after `chain`, whose operands are the request's last inputs. As under PyTorch's
/// autocast, a sum with an fp32 term is fp32. So a residual stream is never rounded.
Precision precision_after(const std::vector<ops::PointwiseFunction>& chain, Precision start,
                          const KernelRequest& request);

/// A product's kernel, and then a pass that adds the op's bias and applies the request's epilogue, if it has either.
Kernel then_finish(Kernel product, const KernelRequest& request, const Units& output);

}  // namespace lockstep::cuda
