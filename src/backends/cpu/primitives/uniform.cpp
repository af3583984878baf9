#include <algorithm>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/random.hpp"

namespace lockstep::cpu {

Kernel prepare_uniform(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Uniform>();
  const int64_t count = request.outputs[0].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / op.width; row * op.width < end; ++row) {
        const uint64_t key = random_bits(arguments.input<uint64_t>(0)[row], op.op);
        const int64_t first = row * op.width;
        const int64_t stop = std::min(end - first, op.width);
        float* values = arguments.output(0) + first;
        for (int64_t i = std::max<int64_t>(begin - first, 0); i < stop; ++i) {
          values[i] = ops::uniform_element(key, static_cast<uint32_t>(i));
        }
      }
    });
  }};
}

}  // namespace lockstep::cpu
