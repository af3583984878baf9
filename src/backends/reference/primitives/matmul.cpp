#include "backends/reference/sums.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::reference {

Kernel prepare_matmul(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Matmul>();
  return {.launch = [op, size = op.sizes(request.inputs)](Stream&, const KernelArguments& arguments) {
    float* y = arguments.output(0);
    for (int64_t matrix = 0; matrix < size.batch; ++matrix) {
      const float* a = arguments.input(0) + (matrix * size.m * size.k);
      const float* b = arguments.input(1) + (matrix * size.k * size.n);
      for (int64_t row = 0; row < size.m; ++row) {
        for (int64_t column = 0; column < size.n; ++column) {
          double sum = 0;
          for (int64_t i = 0; i < size.k; ++i) {
            sum += product(a[op.transpose_a ? (i * size.m) + row : (row * size.k) + i],
                           b[op.transpose_b ? (column * size.k) + i : (i * size.n) + column]);
          }
          *y++ = static_cast<float>(sum);
        }
      }
    }
  }};
}

}  // namespace lockstep::reference
