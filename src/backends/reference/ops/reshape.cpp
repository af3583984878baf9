#include "lockstep/ops/reshape.hpp"

#include "lockstep/core/float16.hpp"
#include "lockstep/device/kernel.hpp"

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

float load(const void* tensor, Precision precision, int64_t index) {
  if (precision == Precision::fp16) return from_f16(static_cast<const uint16_t*>(tensor)[index]);
  return precision == Precision::bf16 ? to_float(static_cast<const Bf16*>(tensor)[index])
                                      : static_cast<const float*>(tensor)[index];
}

void store(float value, void* tensor, Precision precision, int64_t index) {
  if (precision == Precision::bf16) {
    static_cast<Bf16*>(tensor)[index] = to_bf16(value);
  } else {
    static_cast<float*>(tensor)[index] = value;
  }
}

}  // namespace

Kernel prepare_reorder(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Reorder>();
  const TensorType type = request.inputs[0];
  return {.input_layouts = {op.from},
          .output_layouts = {op.to},
          .input_precisions = {op.from_precision},
          .output_precisions = {op.to_precision},
          .launch = [op, type, count = type.elements()](Stream& stream, const KernelArguments& arguments) {
            if (op.from == op.to && op.from_precision == op.to_precision) {
              stream.copy(arguments.outputs[0], arguments.inputs[0], stored_bytes(type, op.to_precision));
              return;
            }
            for (int64_t i = 0; i < count; ++i) {
              const float value = load(arguments.inputs[0], op.from_precision, place(op.from, type.shape, i));
              store(value, arguments.outputs[0], op.to_precision, place(op.to, type.shape, i));
            }
          }};
}

}  // namespace lockstep::reference
