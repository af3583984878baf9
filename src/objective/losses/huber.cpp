#include "objective/error_loss.hpp"

namespace lockstep::losses {

LossOptions read_huber(const Section& section) {
  const double delta = section.number(
      "delta",
      {.help = "the error at which the loss turns from quadratic to linear; for a table, in the label's deviations",
       .fallback = 1,
       .min = 1e-30,
       .max = 1e30});
  return error_loss(ErrorFunction([delta](auto error) {
    const auto size = abs(error);
    const auto quadratic_part = minimum(size, delta);
    return quadratic_part * (size - (0.5 * quadratic_part));
  }));
}

}  // namespace lockstep::losses
