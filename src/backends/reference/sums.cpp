#include "backends/reference/sums.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::reference {

Kernel summing_kernel(const KernelRequest& request, AddTerms add_terms) {
  const size_t count = request.outputs[0].elements();
  return {.workspace_bytes = count * sizeof(double),
          .launch = [count, add_terms = std::move(add_terms)](Stream&, const KernelArguments& arguments) {
            const std::span sums(static_cast<double*>(arguments.workspace), count);
            std::ranges::fill(sums, 0);
            add_terms(arguments, sums);
            std::ranges::copy(sums, arguments.output(0));
          }};
}

}  // namespace lockstep::reference
