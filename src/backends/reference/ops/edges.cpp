#include "lockstep/ops/edges.hpp"

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {

Kernel prepare_edge_scores(const KernelRequest& request) {
  const int64_t ends = request.inputs[1].shape[1];
  const int64_t width = request.inputs[1].shape[2];
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> scores) {
    for (int64_t end = 0; end < std::ssize(scores); ++end) {
      for (int64_t i = 0; i < width; ++i) {
        scores[end] += product(arguments.input(0)[(end / ends * width) + i], arguments.input(1)[(end * width) + i]);
      }
    }
  });
}

Kernel prepare_edge_scores_gradient(const KernelRequest& request) {
  const int64_t ends = request.inputs[2].shape[1];
  const int64_t width = request.inputs[2].shape[2];
  const int64_t count = request.inputs[1].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t edge = i / width;
      double dsource = 0;
      for (int64_t end = edge * ends; end < (edge + 1) * ends; ++end) {
        const int64_t element = (end * width) + (i % width);
        dsource += product(arguments.input(0)[end], arguments.input(2)[element]);
        arguments.output(1)[element] = arguments.input(0)[end] * arguments.input(1)[i];
      }
      arguments.output(0)[i] = static_cast<float>(dsource);
    }
  }};
}

}  // namespace lockstep::reference
