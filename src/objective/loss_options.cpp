#include "lockstep/objective/loss_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lockstep/core/extern_function.hpp"

namespace lockstep {
namespace losses {

using Read = LossOptions(const Section&);

struct Row {
  std::string_view name;
  Read* read;
  std::string_view needs_model{};  ///< The only type of model that it suits, if there is one.
};

/// The start of a row: the loss's name, and the function `read_<loss>` of its file in losses/.
#define LOCKSTEP_LOSS(loss) #loss, LOCKSTEP_EXTERN(Read, read_##loss)

constexpr std::array table{
    Row{LOCKSTEP_LOSS(cross_entropy)},
    Row{LOCKSTEP_LOSS(mse)},
    Row{LOCKSTEP_LOSS(l1)},
    Row{LOCKSTEP_LOSS(huber)},
    Row{LOCKSTEP_LOSS(bce_with_logits)},
    Row{LOCKSTEP_LOSS(negative_sampling), "node_embedding"},
    Row{LOCKSTEP_LOSS(model)},
};

}  // namespace losses

namespace {

Shape without_batch(const Shape& shape) { return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end()); }

}  // namespace

Shape ModelOutline::output_shape() const { return without_batch(graph->shape(values.output)); }

Shape ModelOutline::target_shape() const { return without_batch(graph->shape(values.targets.at(0))); }

LossOptions read_loss(const Section& section, std::string_view required) {
  const losses::Row& row =
      section.choice("type", losses::table,
                     {.help = "what is minimised; node_embedding takes negative_sampling; model is the loss that an "
                              "exported model returns, and the default if it returns one",
                      .fallback = std::string(required.empty() ? "cross_entropy" : required),
                      .misnomers = {{"bce", "bce_with_logits"}},
                      .selects_keys = true});
  if (!required.empty() && row.name != required) {
    const std::string_view model = std::ranges::find(losses::table, required, &losses::Row::name)->needs_model;
    section.reject("type", fmt::format("must be {} for a {} model.", required, model));
  } else if (!row.needs_model.empty() && row.name != required) {
    section.reject("type", fmt::format("is {}, which needs the \"model.type\" {}.", row.name, row.needs_model));
  }
  LossOptions options = row.read(section);
  options.type = options.targets.asked_by = row.name;
  if (options.targets.type != TargetRequest::Type::class_indices && row.name != "model") {
    for (const char* key : {"class_weights", "pos_weight"}) {
      section.forbid(key, "is not for this loss. To weigh classes, give each an output and use cross_entropy.");
    }
  }
  return options;
}

}  // namespace lockstep
