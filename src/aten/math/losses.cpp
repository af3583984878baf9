// Every mean is a plain division of a sum by its count, so that the count can be read from the graph.

#include "aten/math/losses.hpp"

#include <numbers>

#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/math/sorting.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

std::function<Results(Call&)> loss_of(Tensor (*terms)(Call&)) {
  return [=](Call& c) { return reduce_loss(c, terms(c)); };
}

int class_dim(Tensor scores) { return scores.dim() > 1 ? 1 : 0; }

Tensor score_of(Tensor scores, Tensor labels) {
  Shape shape = scores.shape();
  shape.at(class_dim(scores)) = 1;
  return reshape(gather(scores, class_dim(scores), reshape(labels, shape)), labels.shape());
}

// Over the classes, each times its weight.
Tensor weighted_sum(Call& c, Tensor x) {
  if (c.has("weight")) {
    Shape classes(x.dim() - class_dim(x), 1);
    classes.at(0) = x.size(class_dim(x));
    x = x * reshape(c.tensor("weight"), classes);
  }
  return sum(x, {class_dim(x)});
}

// A label that is neither a class nor ignored gives a NaN.
Tensor negative_log_likelihood(Call& c, Tensor log_probabilities, double smoothing) {
  const int dim = class_dim(log_probabilities);
  const Tensor target = dim == 0 ? reshape(c.tensor("target"), {}) : c.tensor("target");
  const Tensor counts = target != c.integer("ignore_index", -100);
  const Tensor labels = where(counts, target, 0);
  Tensor weights = cast(counts, DType::f32);
  Tensor terms = score_of(log_probabilities, labels);
  if (c.has("weight")) {
    weights = weights * index_select(c.tensor("weight"), 0, labels);
    terms = terms * weights;
  }
  if (smoothing > 0) {
    const double share = smoothing / static_cast<double>(log_probabilities.size(dim));
    terms = (terms * (1 - smoothing)) + (weighted_sum(c, log_probabilities) * share);
  }
  return reduce_loss(c, where(counts, -terms, 0), weights);
}

Tensor error_of(Call& c) { return c.tensor() - c.tensor("target"); }

Tensor smooth_l1(Call& c) {
  const double beta = c.number("beta", 1);
  return beta == 0 ? abs(error_of(c)) : huber(error_of(c), beta) / beta;
}

Tensor times_weight(Call& c, Tensor terms) { return c.has("weight") ? terms * c.tensor("weight") : terms; }

// PyTorch's bounds keep the loss and its gradient finite at 0 and 1.
Tensor binary_cross_entropy(Call& c) {
  const Tensor p = c.tensor();
  const Tensor target = reshape(c.tensor("target"), p.shape());
  const Tensor terms = ((target - 1) * maximum(log1p(-p), -100)) - (target * maximum(log(p), -100));
  return times_weight(c, with_gradient(terms, {p, target}, [](const std::vector<Tensor>& x, Tensor, Tensor dy) {
                        return std::vector{dy * (x[0] - x[1]) / maximum((1 - x[0]) * x[0], 1e-12), -dy * logit(x[0])};
                      }));
}

Tensor binary_cross_entropy_with_logits(Call& c) {
  const Tensor x = c.tensor();
  const Tensor target = c.tensor("target");
  const Tensor positive = c.has("pos_weight") ? target * c.tensor("pos_weight") : target;
  return times_weight(c, ((target - 1) * log_sigmoid(-x)) - (positive * log_sigmoid(x)));
}

Tensor kl_div(Call& c) {
  const Tensor target = c.tensor("target");
  return c.flag("log_target", false) ? exp(target) * (target - c.tensor())
                                     : xlogy(target, target) - (target * c.tensor());
}

Tensor poisson_nll(Call& c) {
  const Tensor x = c.tensor("input");
  const Tensor target = c.tensor("target");
  const double eps = c.number("eps");
  const Tensor terms = c.flag("log_input") ? exp(x) - (target * x) : x - (target * log(x + eps));
  if (!c.flag("full")) return terms;
  const Tensor stirling = (target * log(target)) - target + (0.5 * log(2 * std::numbers::pi * target));
  return terms + where(target <= 1, 0, stirling);
}

Tensor margin_ranking(Call& c) {
  return clamp_min(c.number("margin", 0) - (c.tensor("target") * (c.tensor("input1") - c.tensor("input2"))), 0);
}

Tensor hinge_embedding(Call& c) {
  const Tensor x = c.tensor();
  const Tensor target = c.tensor("target");
  return where(target != 1, clamp_min(c.number("margin", 1) - x, 0), 0) + where(target != -1, x, 0);
}

Tensor cosine_embedding(Call& c) {
  const Tensor a = c.tensor("input1");
  const Tensor b = c.tensor("input2");
  const Tensor target = c.tensor("target");
  const auto square = [](Tensor x) { return sum(x * x, {-1}) + 1e-12; };
  const Tensor cosine = sum(a * b, {-1}) / sqrt(square(a) * square(b));
  return where(target == 1, 1 - cosine, where(target == -1, clamp_min(cosine - c.number("margin", 0), 0), 0));
}

Tensor triplet_margin(Call& c) {
  const auto distance = [&](std::string_view from, std::string_view to) {
    return vector_norm(c.tensor(from) - c.tensor(to) + c.number("eps", 1e-6), c.number("p", 2), {-1});
  };
  Tensor to_negative = distance("anchor", "negative");
  if (c.flag("swap", false)) to_negative = minimum(to_negative, distance("positive", "negative"));
  return clamp_min(c.number("margin", 1) + distance("anchor", "positive") - to_negative, 0);
}

Tensor as_rows(Tensor x) { return reshape(x, {x.dim() > 1 ? x.size(0) : 1, x.dim() > 0 ? x.size(-1) : 1}); }

// Of a loss that works on rows: a lone sample has no batch axis.
Results loss_of_rows(Call& c, Tensor terms) { return reshape(reduce_loss(c, terms), c.result_shape()); }

Results multi_margin(Call& c) {
  const Tensor x = as_rows(c.tensor());
  const Tensor labels = reshape(c.tensor("target"), {x.size(0), 1});
  Tensor excess = relu(c.number("margin", 1) - gather(x, 1, labels) + x);
  if (c.number("p", 1) == 2) excess = excess * excess;
  if (c.has("weight")) excess = excess * index_select(reshape(c.tensor("weight"), {x.size(1)}), 0, labels);
  return loss_of_rows(c, sum(where(positions_along(x, 1) == labels, 0, excess), {1}) / x.size(1));
}

// Each label is compared with every class that is none. Running sums over the sorted scores spare that square.
Results multilabel_margin(Call& c) {
  const Tensor x = as_rows(c.tensor());
  const Tensor target = as_rows(c.tensor("target"));
  const Tensor is_listed = cumsum(target < 0, 1) == 0;
  const Tensor is_rival = scatter_add(full_like(x, 0), 1, target, cast(is_listed, DType::f32)) == 0;
  const Tensor order = argsort(x, 1);
  const Tensor limit = gather(x, 1, where(is_listed, target, 0)) - 1;
  const Tensor first_above = searchsorted(gather(x, 1, order), limit, true);
  const auto sum_above = [&](Tensor values) {
    return gather(pad(cumsum(gather(values, 1, order), 1, true), 1, 0, 1), 1, first_above);
  };
  const Tensor excess = sum_above(where(is_rival, x, 0)) - (sum_above(is_rival) * limit);
  return loss_of_rows(c, sum(where(is_listed, excess, 0), {1}) / x.size(1));
}

}  // namespace

Tensor reduce_loss(Call& c, Tensor terms, std::optional<Tensor> weights) {
  enum LossReduction { none, by_mean, by_sum };
  switch (c.integer("reduction", by_mean)) {
    case none: return terms;
    case by_mean: return weights ? sum(terms) / sum(*weights) : mean(terms);
    case by_sum: return sum(terms);
    default: refuse("has no reduction {}", c.integer("reduction"));
  }
}

Tensor general_cross_entropy(Call& c) {
  const int dim = class_dim(c.tensor());
  const Tensor log_probabilities = log_softmax(c.tensor(), dim);
  const double smoothing = c.number("label_smoothing", 0);
  Tensor target = c.tensor("target");
  if (target.dtype() != DType::f32) return negative_log_likelihood(c, log_probabilities, smoothing);
  // PyTorch allows probabilities only with one that is no class.
  c.ignore("ignore_index");
  if (smoothing > 0) target = (target * (1 - smoothing)) + (smoothing / static_cast<double>(target.size(dim)));
  return reduce_loss(c, -weighted_sum(c, log_probabilities * target));
}

Family loss_rows() {
  return {"Losses",
          {
              {"nll_loss nll_loss_nd nll_loss2d", [](Call& c) { return negative_log_likelihood(c, c.tensor(), 0); }},
              {"mse_loss", loss_of([](Call& c) { return pow(error_of(c), 2); })},
              {"l1_loss", loss_of([](Call& c) { return abs(error_of(c)); })},
              {"smooth_l1_loss", loss_of(smooth_l1)},
              {"huber_loss", loss_of([](Call& c) { return huber(error_of(c), c.number("delta", 1)); })},
              {"binary_cross_entropy", loss_of(binary_cross_entropy)},
              {"binary_cross_entropy_with_logits", loss_of(binary_cross_entropy_with_logits)},
              {"soft_margin_loss", loss_of([](Call& c) { return -log_sigmoid(c.tensor() * c.tensor("target")); })},
              {"kl_div", loss_of(kl_div)},
              {"poisson_nll_loss", loss_of(poisson_nll)},
              {"margin_ranking_loss", loss_of(margin_ranking)},
              {"hinge_embedding_loss", loss_of(hinge_embedding)},
              {"cosine_embedding_loss", loss_of(cosine_embedding)},
              {"triplet_margin_loss", loss_of(triplet_margin)},
              {"multi_margin_loss", multi_margin},
              {"multilabel_margin_loss", multilabel_margin},
          }};
}

}  // namespace lockstep::aten
