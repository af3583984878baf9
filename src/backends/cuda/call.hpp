#pragma once

#include "backends/cuda/common/values.hpp"
#include "backends/cuda/stream.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

/// One launch of a `Kernel`. An input or output past the last is null.
struct Call {
  Stream& queue;
  cudaStream_t stream;  ///< The queue's handle.
  const KernelArguments& arguments;
  const Kernel& kernel;

  template <typename T = float>
  const T* input(size_t index) const {
    return index < arguments.inputs.size() ? arguments.input<T>(index) : nullptr;
  }
  template <typename T = float>
  T* output(size_t index) const {
    return index < arguments.outputs.size() ? arguments.output<T>(index) : nullptr;
  }
  /// In the precision that the kernel has stated.
  Values values(size_t index) const { return {input<void>(index), kernel.input_precision(index)}; }
  Results results(size_t index) const { return {output<void>(index), kernel.output_precision(index)}; }
  Sums sums(size_t index) const { return {output(index), kernel.accumulated.contains(index)}; }

  template <typename T = std::byte>
  T* workspace(size_t offset_bytes = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(arguments.workspace) + offset_bytes);
  }
};

/// `kernel`, whose launch goes on with `queue(call)` after what it does already, if anything.
template <typename Queue>
Kernel with_launch(Kernel kernel, Queue queue) {
  kernel.launch = [before = kernel, queue = std::move(queue)](Stream& stream, const KernelArguments& arguments) {
    if (before.launch) before.launch(stream, arguments);
    queue(Call{.queue = stream, .stream = handle_of(stream), .arguments = arguments, .kernel = before});
  };
  return kernel;
}

/// A kernel, yet without a launch, whose input 0 and output 0 lie in `layout` and in the precision that the input has.
inline Kernel following_input(const KernelRequest& request, Layout layout) {
  return {.input_layouts = {layout},
          .output_layouts = {layout},
          .input_precisions = {request.input_precisions[0]},
          .output_precisions = {request.input_precisions[0]}};
}

}  // namespace lockstep::cuda
