#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>

#include "aten/random/source.hpp"
#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/math/sorting.hpp"

namespace lockstep::aten {
namespace {

// `self`, where there is one, gives only the shape, as `size` does.
template <typename Draw, typename... Parameters>
Tensor draw(Call& c, Draw distribution, Parameters... parameters) {
  c.ignore("self");
  c.ignore("size");
  return distribution(result_source(c), c.result_shape(), parameters...);
}

// The forms that work in place call it `self`.
Tensor dropout_input(Call& c) { return c.tensor(c.has("input") ? "input" : "self"); }

double dropout_rate(Call& c) {
  const double p = c.number("p");
  return c.training("train") ? p : 0;
}

// One draw for each channel of each sample.
Shape channel_mask(Tensor x) {
  if (x.dim() < 2) refuse("needs at least 2 axes, but gets {}", x.dim());
  Shape shape = x.shape();
  std::fill(shape.begin() + 2, shape.end(), 1);
  return shape;
}

Results plain_dropout(Call& c) {
  const Tensor x = dropout_input(c);
  const double p = dropout_rate(c);
  return p == 0 ? x : ops::dropout(x, p, result_source(c));
}

Results native_dropout(Call& c) {
  const Tensor x = c.tensor("input");
  const double rate = c.number("p");
  const double p = c.flag("train", true) && c.in_training_pass() ? rate : 0;
  if (p == 0) return {x, full_like(x, 1) != 0};
  const ops::RandomSource source = result_source(c);
  return {ops::dropout(x, p, source), ops::dropout(full_like(x, 1), p, source) != 0};
}

Results feature_dropout(Call& c) {
  const Tensor x = dropout_input(c);
  const double p = dropout_rate(c);
  if (p == 0) return x;
  const Shape mask = channel_mask(x);
  return x * ops::dropout(ops::full(c.graph(), mask, 1), p, result_source(c, mask, 2));
}

Results alpha_dropout(Call& c, bool by_channel) {
  const Tensor x = dropout_input(c);
  const double p = dropout_rate(c);
  if (p == 0) return x;
  const Shape mask = by_channel ? channel_mask(x) : x.shape();
  return ops::alpha_dropout(x, p, result_source(c, mask, by_channel ? 2 : mask.size()), mask);
}

Results rrelu(Call& c) {
  const Tensor x = c.tensor();
  const double lower = c.number("lower", 1.0 / 8);
  const double upper = c.number("upper", 1.0 / 3);
  if (!(c.has("training") && c.training("training"))) return where(x > 0, x, x * ((lower + upper) / 2));
  return where(x > 0, x, x * (lower + (draw(c, ops::rand) * (upper - lower))));
}

Results bernoulli(Call& c) {
  if (c.has("p") || c.overload() == "float") {
    return draw(c, ops::bernoulli, c.has("p") ? c.operand("p") : Operand(0.5));
  }
  return draw(c, ops::bernoulli, c.operand("self"));
}

// As in PyTorch, no gradient reaches `mean` or `std`.
Tensor normal(Call& c, double usual_mean, double usual_deviation) {
  const auto parameter = [&](std::string_view name, double usual) {
    return c.is_tensor(name) ? Operand(detach(c.tensor(name))) : Operand(c.number(name, usual));
  };
  const Operand mean = parameter("mean", usual_mean);
  const Operand deviation = parameter("std", usual_deviation);
  return mean + (draw(c, ops::randn) * deviation);
}

Results uniform(Call& c) {
  const double from = c.number("from", 0);
  const double to = c.number("to", 1);
  return from + (draw(c, ops::rand) * (to - from));
}

Results randint(Call& c) {
  if (c.is_tensor("high")) refuse("needs a number as its upper bound, but gets a tensor");
  return draw(c, ops::randint, c.integer("low", 0), c.integer("high"));
}

Results random_integers(Call& c) {
  if (!c.has("to") && c.result_dtype() != DType::boolean) refuse("needs an upper bound");
  return draw(c, ops::randint, c.integer("from", 0), c.integer("to", 2));
}

Results cauchy(Call& c) {
  const Tensor angle = (draw(c, ops::rand) - 0.5) * std::numbers::pi;
  return c.number("median", 0) + (c.number("sigma", 1) * sin(angle) / cos(angle));
}

Results geometric(Call& c) { return floor(draw(c, ops::exponential) / -std::log1p(-c.number("p"))) + 1; }

Results randperm(Call& c) {
  c.ignore("n");
  return ops::argsort(draw(c, ops::rand), 0);
}

Results multinomial(Call& c) {
  const Tensor weights = detach(c.tensor());
  const int64_t samples = c.integer("num_samples");
  if (c.flag("replacement", false)) {
    const Tensor sums = ops::cumsum(weights, -1);
    return ops::searchsorted(sums, draw(c, ops::rand) * slice(sums, -1, sums.size(-1) - 1, sums.size(-1)));
  }
  // The first to arrive, when each class waits for an exponential time at the rate of its weight.
  const Shape shape = weights.shape();
  const Tensor speeds = weights / ops::exponential(result_source(c, shape, shape.size() - 1), shape);
  return samples == 1 ? argmax(speeds, -1, true) : ops::argsort(speeds, -1, true, samples);
}

}  // namespace

Family random_rows() {
  constexpr Aliasing may_be_self = Aliasing::self_if_unchanged;
  return {"Dropout and random numbers",
          {
              {"dropout", plain_dropout, may_be_self},
              {"native_dropout", native_dropout},
              {"feature_dropout", feature_dropout, may_be_self},
              {"alpha_dropout", [](Call& c) { return alpha_dropout(c, /*by_channel=*/false); }, may_be_self},
              {"feature_alpha_dropout", [](Call& c) { return alpha_dropout(c, /*by_channel=*/true); }, may_be_self},
              {"rrelu", rrelu},
              {"bernoulli", bernoulli},
              {"rand rand_like", [](Call& c) -> Results { return draw(c, ops::rand); }},
              {"uniform", uniform},
              {"randn randn_like", [](Call& c) -> Results { return draw(c, ops::randn); }},
              {"normal normal_functional", [](Call& c) -> Results { return normal(c, 0, 1); }},
              {"log_normal", [](Call& c) -> Results { return exp(normal(c, 1, 2)); }},
              {"randint randint_like", randint},
              {"random", random_integers},
              {"exponential", [](Call& c) -> Results { return draw(c, ops::exponential) / c.number("lambd", 1); }},
              {"cauchy", cauchy},
              {"geometric", geometric},
              {"randperm", randperm},
              {"multinomial", multinomial},
          }};
}

}  // namespace lockstep::aten
