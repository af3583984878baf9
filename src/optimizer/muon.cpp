// As torch.optim.Muon, but the Newton-Schulz iteration runs in the run's precision, where PyTorch's is always bf16.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/optimizer/optimizer.hpp"

namespace lockstep {
namespace {

struct Muon {
  double momentum = 0;
  bool nesterov = false;
  std::vector<double> ns_coefficients;
  double eps = 0;
  int64_t ns_steps = 0;
  bool matches_rms_of_adamw = false;

  /// Takes each singular value near to 1.
  ops::Tensor orthogonalize(ops::Tensor x) const {
    // The Gram matrix of the shorter side is the cheaper, and gives the same result.
    const bool is_tall = x.size(0) > x.size(1);
    x = x / maximum(sqrt(sum(x * x)), eps);
    for (int64_t i = 0; i < ns_steps; ++i) {
      const ops::Tensor gram = matmul(x, x, {.a = is_tall, .b = !is_tall});
      const ops::Tensor polynomial = (ns_coefficients[1] * gram) + (ns_coefficients[2] * matmul(gram, gram));
      x = (ns_coefficients[0] * x) + (is_tall ? matmul(x, polynomial) : matmul(polynomial, x));
    }
    return x;
  }

  /// The rule is made for nn.Linear's [out, in]. On the [in, out] of transformers' GPT-2, PyTorch applies it the wrong
  /// way round, which is not copied here.
  double lr_factor(const Shape& shape) const {
    const auto rows = static_cast<double>(shape[0]);
    const auto columns = static_cast<double>(shape[1]);
    return matches_rms_of_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
  }

  ops::Tensor operator()(UpdateTerms& terms) const {
    ops::Tensor& buffer = terms.state[0];
    buffer = (momentum * buffer) + ((1 - momentum) * terms.grad);
    const ops::Tensor direction =
        orthogonalize(nesterov ? (momentum * buffer) + ((1 - momentum) * terms.grad) : buffer);
    return -terms.lr * ((lr_factor(terms.weight.shape()) * direction) + (terms.weight_decay * terms.weight));
  }
};

}  // namespace

Optimizer read_muon(const Section& section) {
  const Muon muon{
      .momentum =
          section.number("momentum", {.help = "how much velocity stays", .fallback = 0.95, .min = 0, .below = 1}),
      .nesterov = section.flag("nesterov", true, "whether the momentum looks ahead"),
      .ns_coefficients = section.numbers(
          "ns_coefficients",
          {.help = "of the Newton-Schulz polynomial", .fallback = {{3.4445, -4.7750, 2.0315}}, .length = 3}),
      .eps = section.number("eps", {.help = "the least norm that is divided by", .fallback = 1e-7, .min = 1e-37}),
      .ns_steps = section.integer("ns_steps", {.help = "Newton-Schulz iterations", .fallback = 5, .min = 0, .max = 99}),
      .matches_rms_of_adamw = section.choice("adjust_lr_fn", {.help = "how a matrix's shape scales the rate",
                                                              .fallback = "original",
                                                              .choices = {"original", "match_rms_adamw"}}) == 1};
  return {.update = muon,
          .state = {"momentum_buffer"},
          .weight_decay = section.number("weight_decay", {.help = "the pull to 0", .fallback = 0.1, .min = 0}),
          .unit = UpdateUnit::matrix,
          .adaptive = true};
}

}  // namespace lockstep
