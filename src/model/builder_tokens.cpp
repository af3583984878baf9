// What lets one model take rows of a fixed length, samples packed into one row, and the next tokens of a text.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/tensor.hpp"
#include "model/builder.hpp"

namespace lockstep {
namespace {

ops::Tensor token_vectors(Graph& graph, ValueId x) {
  const ops::Tensor tokens(graph, x);
  if (tokens.dim() != 3) {
    refuse("needs an input of [batch, tokens, width], but gets {}", to_batch_string(tokens.shape()));
  }
  return tokens;
}

ops::Tensor dropped(const ops::Dropout& op, ops::Tensor values, ops::Tensor keys) {
  if (values.size(0) == keys.numel()) return call(op, {values, keys});
  // Packed tokens have a key each, and in a tower a sample has several rows.
  return reshape(call(op, {reshape(values, {keys.numel(), -1}), keys}), values.shape());
}

}  // namespace

Shape ModelBuilder::shape_in_pass(const Field& field) const {
  const PassSize& size = request_.size;
  if (!field.is_target && pass() == Pass::decode) return {size.samples, request_.decoded};
  if (size.tokens > 0 && !field.is_target) return {1, size.tokens};
  if (size.tokens > 0 && data_.sample.has_token_targets()) return {1, size.targets};
  return batched(size.samples, field.type.shape);
}

void ModelBuilder::add_packed_inputs() {
  const PassSize& size = request_.size;
  const auto input = [&](std::string name, Shape shape, DType dtype) {
    return graph().add_input(std::move(name), {.shape = std::move(shape), .dtype = dtype});
  };
  assembly_.model.packed = {.sequences = {.starts = input("starts", {size.samples + 1}, DType::i32),
                                          .lengths = input("lengths", {size.samples}, DType::i32),
                                          .longest = size.longest},
                            .positions = input("positions", {1, size.tokens}, DType::i32),
                            .token_keys = input("token_keys", {size.tokens}, DType::i64),
                            .scored_rows = input("scored_rows", {size.targets}, DType::i32),
                            .scored_keys = input("scored_keys", {size.targets}, DType::i64)};
  positions_ = assembly_.model.packed->positions;
}

ValueId ModelBuilder::positions() {
  if (positions_) return *positions_;
  const Shape input = graph().shape(assembly_.model.fields.front());
  if (input.size() < 2) refuse("needs a sequence of tokens, but the data's input is {}", to_batch_string(input));
  ops::Tensor places = ops::arange(graph(), input[1]);
  if (pass() == Pass::decode) places = places + ops::Tensor(graph(), position());
  return positions_.emplace(expand(unsqueeze(places, 0), {input[0], input[1]}).id());
}

std::optional<ops::Sequences> ModelBuilder::sequences() const {
  const std::optional<PackedInputs>& packed = assembly_.model.packed;
  return packed ? std::optional(packed->sequences) : std::nullopt;
}

ValueId ModelBuilder::scored_tokens(ValueId x) {
  // Only the last token's successor is still to be drawn.
  if (request_.pass == Pass::decode && request_.decoded > 1) {
    return slice(token_vectors(graph(), x), 1, request_.decoded - 1, request_.decoded).id();
  }
  const std::optional<PackedInputs>& packed = assembly_.model.packed;
  if (!packed || !data_.sample.has_token_targets() || keys_for(x) != packed->token_keys) return x;
  const ValueId scored = index_select(token_vectors(graph(), x), 1, {graph(), packed->scored_rows}).id();
  keys_of_picked_.emplace(scored, packed->scored_keys);
  return scored;
}

ValueId ModelBuilder::first_tokens(ValueId x) {
  const ops::Tensor tokens = token_vectors(graph(), x);
  const std::optional<PackedInputs>& packed = assembly_.model.packed;
  if (!packed) return squeeze(slice(tokens, 1, 0, 1), 1).id();
  const ops::Tensor starts = slice(ops::Tensor(graph(), packed->sequences.starts), 0, 0, request_.size.samples);
  const ValueId first = index_select(squeeze(tokens, 0), 0, starts).id();
  keys_of_picked_.emplace(first, sample_keys());
  return first;
}

// What is computed from picked tokens has a row for each of those.
ValueId ModelBuilder::keys_for(ValueId x) const {
  const ModelGraph& model = assembly_.model;
  if (!model.packed) return model.keys;
  if (keys_of_picked_.empty()) return model.packed->token_keys;
  std::map<ValueId, ValueId> keys = keys_of_picked_;
  for (const Node& node : model.graph.nodes()) {
    for (const ValueId input : node.inputs) {
      if (!keys.contains(input)) continue;
      for (const ValueId output : node.outputs) keys.emplace(output, keys.at(input));
    }
  }
  return keys.contains(x) ? keys.at(x) : model.packed->token_keys;
}

ValueId ModelBuilder::dropout(ValueId x, double p, uint64_t stream) {
  if (pass() != Pass::train || p == 0) return x;
  return dropped(ops::Dropout(p, stream), {graph(), x}, {graph(), keys_for(x)}).id();
}

ValueId ModelBuilder::linear_after_dropout(ValueId x, ValueId weight, double p, uint64_t stream) {
  const ValueId input = dropout(x, p, stream);
  const ValueId y = graph().add(ops::Linear(), {input, weight});
  if (input == x) return y;
  const auto backward = [op = ops::Dropout(p, stream)](const std::vector<ops::Tensor>& in, ops::Tensor,
                                                       ops::Tensor dy) {
    const ops::Tensor dweight = call(ops::LinearWeightGradient(), {dy, dropped(op, in[0], in[2])});
    return std::vector{dropped(op, call(ops::LinearInputGradient(), {dy, in[1]}), in[2]), dweight};
  };
  return ops::with_gradient({graph(), y}, {{graph(), x}, {graph(), weight}, {graph(), keys_for(x)}}, backward).id();
}

void ModelBuilder::require_fixed_lengths() const {
  if (!data_.sample.is_uneven()) return;
  refuse(
      "works across tokens, and would mix samples of uneven length, which share one row\n  On chats and on a table's "
      "text, only attention may look at other tokens.");
}

ValueId ModelBuilder::fit_to_targets(ValueId output) {
  const std::optional<PackedInputs>& packed = assembly_.model.packed;
  if (!packed || keys_for(output) != packed->token_keys) return output;
  if (data_.sample.has_token_targets()) return scored_tokens(output);
  refuse(
      "the model gives a result for each token, but the data has one label for each text\n  Use an encoder, such as "
      "\"model\": {{\"type\": \"bert\"}}.");
}

}  // namespace lockstep
