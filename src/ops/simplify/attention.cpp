// Attention that is written out, followed from its last product back to its first.

#include <algorithm>

#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/primitives.hpp"
#include "ops/simplify/rules.hpp"

namespace lockstep::ops::rules {
namespace {

bool holds_matrices(Tensor x, int64_t rows, int64_t columns) {
  return x.dim() >= 2 && x.size(-2) == rows && x.size(-1) == columns;
}

// The softmax's input, unless something else needs the weights: the fused op never has them.
std::optional<Tensor> behind_weights(Tensor weights, SdpaOptions& options, Knowledge& known) {
  const int64_t tokens = weights.size(-1);
  while (known.is_read_once(weights)) {
    if (const auto normalised = produced_by<Softmax>(weights)) {
      const bool is_over_keys = holds_matrices(weights, tokens, tokens) && normalised->op.axis == weights.axis(-1);
      return is_over_keys && !normalised->op.log ? std::optional(normalised->inputs[0]) : std::nullopt;
    }
    if (const auto dropped = produced_by<Dropout>(weights); dropped && !options.dropout) {
      options.dropout = {.p = dropped->op.p, .source = {.keys = dropped->inputs[1], .op = dropped->op.layer}};
      weights = dropped->inputs[0];
    } else if (behind_reshape(weights).id() != weights.id()) {
      weights = behind_reshape(weights);
    } else {
      break;
    }
  }
  return std::nullopt;
}

bool hides_a_key(const Operand& score, ConstantFolder& constants) {
  if (!score.tensor) return score.number <= hidden_score;
  const FoldedTensor* values = constants.fold(*score.tensor);
  return values != nullptr && std::ranges::max(values->values) <= hidden_score;
}

// The scores before `masked_fill`, or before a mask was added. The mask goes into the options.
Tensor behind_mask(Tensor scores, SdpaOptions& options, ConstantFolder& constants) {
  const auto is_scores = [&](const Operand& x) {
    return x.tensor && x.tensor->shape() == scores.shape() && constants.fold(*x.tensor) == nullptr;
  };
  const std::vector<Operand> terms = operands_of(scores, ScalarOp::add);
  const std::vector<Operand> choice = operands_of(scores, ScalarOp::where);
  for (const size_t i : {0, 1}) {
    if (!terms.empty() && is_scores(terms[i]) && terms[1 - i].tensor) {
      options.mask = terms[1 - i].tensor;
      return terms[i].tensor.value_or(scores);
    }
    if (!choice.empty() && is_scores(choice[1 + i]) && hides_a_key(choice[2 - i], constants)) {
      const Tensor condition = choice[0].tensor.value_or(scores);
      options.mask = i == 0 ? condition : logical_not(condition);
      return choice[1 + i].tensor.value_or(scores);
    }
  }
  return scores;
}

Tensor behind_scale(Tensor x, double& scale) {
  const Product product(behind_reshape(x));
  if (product.factors.size() != 1) return x;
  scale *= product.coefficient;
  return reshape(product.factors.front(), x.shape());
}

}  // namespace

Rewritten fuse_attention(Tensor y, Knowledge& known) {
  const auto mixed = produced_by<Matmul>(y);
  if (!mixed || mixed->op.transpose_a) return std::nullopt;
  const int64_t tokens = y.size(-2);
  if (!holds_matrices(mixed->inputs[0], tokens, tokens)) return std::nullopt;
  SdpaOptions options;
  const std::optional<Tensor> masked = behind_weights(mixed->inputs[0], options, known);
  if (!masked || !holds_matrices(behind_reshape(*masked), tokens, tokens)) return std::nullopt;

  double scale = 1;
  const Tensor scaled = behind_mask(behind_reshape(*masked), options, known.constants);
  const Tensor scores = behind_reshape(behind_scale(scaled, scale));
  const auto compared = produced_by<Matmul>(scores);
  if (!compared || compared->op.transpose_a || !holds_matrices(scores, tokens, tokens) ||
      compared->inputs[0].size(-1) != y.size(-1)) {
    return std::nullopt;
  }
  drop_plain_mask(options, known.constants, tokens, tokens);
  const int64_t matrices = y.numel() / std::max<int64_t>(tokens * y.size(-1), 1);
  if (options.mask || matrices == 0 || (options.dropout && matrices % options.dropout->source.keys.numel() != 0)) {
    return std::nullopt;
  }

  const auto by_token = [&](Tensor x, bool is_transposed) {
    return reshape(is_transposed ? transpose(x, -2, -1) : x, y.shape());
  };
  const Tensor query = by_token(behind_scale(compared->inputs[0], scale), false);
  const Tensor key = by_token(behind_scale(compared->inputs[1], scale), !compared->op.transpose_b);
  options.scale = scale;
  return scaled_dot_product_attention(query, key, by_token(mixed->inputs[1], mixed->op.transpose_b), options);
}

}  // namespace lockstep::ops::rules
