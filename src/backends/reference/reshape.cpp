#include "lockstep/ops/reshape.hpp"

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

// Where the element with a given row-major index lies.
int64_t place(Layout layout, const Shape& shape, int64_t index) {
  if (layout == Layout::row_major) return index;
  const int64_t channels = shape[1];
  const int64_t pixels = shape[2] * shape[3];
  const int64_t sample = index / pixels / channels;
  return (((sample * pixels) + (index % pixels)) * channels) + (index / pixels % channels);
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reorder>();
  const TensorType type = request.inputs[0];
  return {.input_layouts = {op.from},
          .output_layouts = {op.to},
          .launch = [op, type, count = type.elements()](Stream& stream, const KernelArguments& arguments) {
            if (op.from == op.to) {
              stream.copy(arguments.outputs[0], arguments.inputs[0], type.bytes());
              return;
            }
            for (int64_t i = 0; i < count; ++i) {
              arguments.output(0)[place(op.to, type.shape, i)] = arguments.input(0)[place(op.from, type.shape, i)];
            }
          }};
}

}  // namespace lockstep::reference
