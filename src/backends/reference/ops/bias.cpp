#include "lockstep/ops/bias.hpp"

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {

Kernel prepare_bias_gradient(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::BiasGradient>().axis;
  const Shape& shape = request.inputs[0].shape;
  const int64_t count = element_count(shape);
  const int64_t stride = element_count(Shape(shape.begin() + axis + 1, shape.end()));
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dbias) {
    for (int64_t i = 0; i < count; ++i) dbias[i / stride % dbias.size()] += arguments.input(0)[i];
  });
}

}  // namespace lockstep::reference
