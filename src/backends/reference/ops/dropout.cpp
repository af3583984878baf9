#include "lockstep/ops/dropout.hpp"

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {

Kernel prepare_dropout(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Dropout>();
  const int64_t count = request.inputs[0].elements();
  const int64_t width = count / request.inputs[0].shape[0];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t mask_key = random_bits(arguments.input<uint64_t>(1)[i / width], op.layer);
      const bool kept = ops::dropout_keeps(mask_key, static_cast<uint32_t>(i % width), op.threshold());
      arguments.output(0)[i] = arguments.input(0)[i] * (kept ? op.scale() : 0);
    }
  }};
}

}  // namespace lockstep::reference
