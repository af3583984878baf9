#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/random.hpp"

namespace lockstep::reference {

Kernel prepare_uniform(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Uniform>();
  const int64_t count = request.outputs[0].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t key = random_bits(arguments.input<uint64_t>(0)[i / op.width], op.op);
      arguments.output(0)[i] = ops::uniform_element(key, static_cast<uint32_t>(i % op.width));
    }
  }};
}

}  // namespace lockstep::reference
