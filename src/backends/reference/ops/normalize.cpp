#include "lockstep/ops/normalize.hpp"

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {

// In floats, not doubles, since the op defines its roundings.
Kernel prepare_normalize(const KernelRequest& request) {
  return {.launch = [op = request.op_as<ops::Normalize>(), shape = request.inputs[0].shape](
                        Stream&, const KernelArguments& arguments) {
    op.apply(shape, arguments.input<uint8_t>(0), arguments.output(0));
  }};
}

}  // namespace lockstep::reference
