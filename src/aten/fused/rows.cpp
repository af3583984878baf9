#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "aten/math/activations.hpp"
#include "aten/math/losses.hpp"
#include "aten/random/source.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/functional.hpp"

namespace lockstep::aten {
namespace {

Results addmm_row(Call& c) {
  const double beta = c.number("beta", 1);
  const double alpha = c.number("alpha", 1);
  const Tensor self = c.tensor();
  const auto times = [](Tensor x, double factor) { return factor == 1 ? x : x * factor; };
  // With a beta of 0, not even a NaN of `self` gets through.
  const std::optional<Tensor> bias = beta != 0 ? std::optional(times(self, beta)) : std::nullopt;
  return ops::addmm(bias, times(c.tensor("mat1"), alpha), c.tensor("mat2"));
}

Results gelu_row(Call& c) {
  const std::string approximate = c.text("approximate", "none");
  if (approximate != "none" && approximate != "tanh") refuse("has no approximation \"{}\"", approximate);
  return activate(c, approximate == "tanh" ? ops::activations::gelu_tanh() : ops::activations::gelu());
}

Results attention_row(Call& c) {
  const Tensor query = c.tensor("query");
  const Tensor key = c.tensor("key");
  ops::SdpaOptions options{.mask = c.optional_tensor("attn_mask"),
                           .is_causal = c.flag("is_causal", false),
                           .scale = c.optional_number("scale"),
                           .enable_gqa = c.flag("enable_gqa", false)};
  // When it is exported, transformers spells out the mask that it would else leave to `is_causal`.
  ops::drop_plain_mask(options, c.constants(), query.size(-2), key.size(-2));
  const double p = c.number("dropout_p", 0);
  if (std::isnan(p) || p < 0 || p > 1) refuse("has a dropout_p of {}, which is no probability", p);
  if (p > 0 && c.in_training_pass()) {
    Shape weights = c.result_shape();
    weights.back() = key.size(-2);
    options.dropout = {.p = p, .source = result_source(c, weights, weights.size() - 1)};
  }
  return ops::scaled_dot_product_attention(query, key, c.tensor("value"), options);
}

Results cross_entropy_row(Call& c) {
  const Tensor logits = c.tensor();
  const Tensor labels = c.tensor("target");
  const int64_t ignored = c.integer("ignore_index", -100);
  const bool is_fused = labels.dtype() == DType::i32 && labels.dim() == logits.dim() - 1 && logits.numel() > 0 &&
                        !c.has("weight") && std::in_range<int32_t>(ignored);
  if (!is_fused) return general_cross_entropy(c);
  const Tensor losses = ops::cross_entropy(logits, labels,
                                           {.label_smoothing = static_cast<float>(c.number("label_smoothing", 0)),
                                            .ignore_index = static_cast<int32_t>(ignored),
                                            .expects_backward = c.in_training_pass()});
  return reduce_loss(c, losses, cast(labels != ignored, DType::f32));
}

}  // namespace

Family fused_rows() {
  return {"Linear layers, attention, GELU and cross-entropy",
          {
              {"linear",
               [](Call& c) -> Results {
                 return ops::linear(c.tensor("input"), c.tensor("weight"), c.optional_tensor("bias"));
               }},
              {"addmm", addmm_row},
              {"gelu", gelu_row},
              {"scaled_dot_product_attention", attention_row},
              {"cross_entropy_loss", cross_entropy_row},
          }};
}

}  // namespace lockstep::aten
