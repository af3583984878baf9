#include <memory>
#include <utility>

#include "lockstep/core/config.hpp"
#include "lockstep/optimizer/optimizer.hpp"

namespace lockstep {

Optimizer read_sgd(const Section& section) {
  const ops::SgdOptions sgd{
      .momentum = section.number("momentum", {.help = "how much velocity stays", .fallback = 0, .min = 0, .max = 1}),
      .nesterov = section.flag("nesterov", false, "whether the momentum looks ahead")};
  if (sgd.nesterov && sgd.momentum == 0) section.reject("nesterov", "needs a momentum above 0.");
  return {.update = [sgd](ops::UpdateScope scope) { return std::make_shared<ops::SgdUpdate>(std::move(scope), sgd); },
          .state = std::vector<std::string>(sgd.momentum != 0 ? 1 : 0, "momentum_buffer"),
          .weight_decay = section.number("weight_decay", {.help = "the pull to 0", .fallback = 0, .min = 0}),
          .skips_untouched_rows = sgd.momentum == 0,
          .momentum = sgd.momentum};
}

}  // namespace lockstep
