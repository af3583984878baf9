#include "lockstep/ops/reshape.hpp"

#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/onednn.hpp"
#include "backends/cpu/threads.hpp"

namespace lockstep::cpu {
namespace {

Kernel copy_kernel(int64_t bytes) {
  return {.launch = [bytes](Stream&, const KernelArguments& arguments) {
    parallel_for(bytes, chunk_elements * sizeof(float), [&](int64_t begin, int64_t end) {
      std::memcpy(arguments.output<std::byte>(0) + begin, arguments.input<std::byte>(0) + begin, end - begin);
    });
  }};
}

Kernel transpose_kernel(const ops::Reorder& op, const Shape& image) {
  const auto in = [&](Layout layout) { return floats(image, layout == Layout::row_major ? Tag::nchw : Tag::nhwc); };
  return primitive_kernel(choose_reorder(in(op.from), in(op.to)), {{DNNL_ARG_FROM, in(op.from)}},
                          {DNNL_ARG_TO, in(op.to)});
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reorder>();
  const TensorType& type = request.inputs[0];
  Kernel kernel = op.from == op.to ? copy_kernel(type.bytes()) : transpose_kernel(op, type.shape);
  kernel.input_layouts = {op.from};
  kernel.output_layouts = {op.to};
  return kernel;
}

}  // namespace lockstep::cpu
