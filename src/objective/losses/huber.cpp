#include <fmt/core.h>

#include "lockstep/data/dataset.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "objective/error_loss.hpp"

namespace lockstep::losses {
namespace {

// Hardly an error is over five deviations, so such a delta was meant in the label's own units.
std::optional<std::string> warn_of_units(double delta, double deviation) {
  if (deviation == 1 || delta <= 5) return std::nullopt;
  return fmt::format(
      "\"loss.delta\" counts the label's deviations, so at {0:g} the loss is quadratic for nearly every error\n"
      "  For an error of {0:g} in the label's own units, set it to {1:.3g}.",
      delta, delta / deviation);
}

}  // namespace

LossOptions read_huber(const Section& section) {
  const double delta = section.number(
      "delta",
      {.help = "the error at which the loss turns from quadratic to linear; for a table, in the label's deviations",
       .fallback = 1,
       .min = 1e-30,
       .max = 1e30});
  LossOptions options = error_loss(ErrorFunction([delta](auto error) { return ops::huber(error, delta); }));
  options.warning_about = [delta](const Dataset& data) { return warn_of_units(delta, data.encoding().target_scale); };
  return options;
}

}  // namespace lockstep::losses
