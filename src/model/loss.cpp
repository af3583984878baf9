#include "lockstep/model/loss.hpp"

#include <array>

#include "lockstep/ops/loss.hpp"

namespace lockstep {
namespace {

struct LossType {
  std::string_view name;
  LossKind kind;
};

constexpr auto loss_types = std::to_array<LossType>({{"cross_entropy", LossKind::cross_entropy},
                                                     {"mse", LossKind::mse},
                                                     {"bce_with_logits", LossKind::bce_with_logits},
                                                     {"negative_sampling", LossKind::negative_sampling}});

void read_class_weights(const Section& section, Loss& loss) {
  constexpr std::string_view help = "a weight for each class, or \"balanced\" to weigh them by their rarity";
  if (section.has_text("class_weights")) {
    section.choice("class_weights", {.help = help, .choices = {"balanced"}});
    loss.balanced = true;
  } else if (section.has("class_weights")) {
    // A batch whose labels all weighed nothing would have no mean.
    loss.class_weights = section.numbers("class_weights", {.help = help, .min = 1e-30, .max = 1e30});
  }
}

}  // namespace

std::shared_ptr<const Op> Loss::op(bool with_gradient) const {
  switch (kind) {
    case LossKind::mse: return std::make_shared<ops::SquaredError>(with_gradient);
    case LossKind::bce_with_logits: return std::make_shared<ops::BceWithLogits>(with_gradient);
    case LossKind::negative_sampling: return std::make_shared<ops::NegativeSampling>(with_gradient);
    case LossKind::cross_entropy: break;
  }
  return std::make_shared<ops::CrossEntropy>(
      ops::CrossEntropyOptions{.label_smoothing = static_cast<float>(label_smoothing),
                               .class_weights = {class_weights.begin(), class_weights.end()}},
      with_gradient);
}

Loss read_loss(const Section& section, std::string_view required) {
  const bool scores_edges = required == "negative_sampling";
  const LossType& type = section.choice("type", loss_types,
                                        {.help = "what is minimised; node_embedding takes negative_sampling",
                                         .fallback = scores_edges ? "negative_sampling" : "cross_entropy",
                                         .misnomers = {{"bce", "bce_with_logits"}},
                                         .selects_keys = true});
  Loss loss{.kind = type.kind, .type = std::string(type.name), .takes_classes = type.kind == LossKind::cross_entropy};
  if (scores_edges != (loss.kind == LossKind::negative_sampling)) {
    section.reject("type", scores_edges ? "must be negative_sampling for a node_embedding model."
                                        : "is negative_sampling, which needs the \"model.type\" node_embedding.");
  }
  if (loss.takes_classes) {
    loss.label_smoothing = section.number(
        "label_smoothing", {.help = "the share of a label that is spread evenly", .fallback = 0, .min = 0, .max = 1});
    read_class_weights(section, loss);
  } else {
    for (const char* key : {"class_weights", "pos_weight"}) {
      section.forbid(key, "is not for this loss. To weigh classes, give each an output and use cross_entropy.");
    }
  }
  return loss;
}

}  // namespace lockstep
