// The rules for what PyTorch does by views, and a graph by copies.

#include <algorithm>
#include <numeric>

#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/reshape.hpp"
#include "lockstep/ops/split.hpp"
#include "ops/simplify/element_order.hpp"
#include "ops/simplify/rules.hpp"

namespace lockstep::ops::rules {
namespace {

/// A loop that slices the same tensor ever shorter would else take quadratic time.
constexpr size_t longest_view_chain = 16;

/// A tensor as a view of one that it was made from.
struct View {
  ValueId base;
  ElementOrder order;
  int copies;  ///< On the way from the base.
};

/// An op that only moves elements: a permute, a slice, or else a reshape.
struct Move {
  Tensor input;
  std::optional<Permute> permute;
  std::optional<Slice> slice;

  bool copies() const { return permute || slice; }
};

std::optional<Move> move_to(Tensor y) {
  const Node* node = y.graph().producer(y.id());
  if (node == nullptr || node->inputs.empty()) return std::nullopt;
  const Tensor input(y.graph(), node->inputs.front());
  if (node->op->is_view()) return Move{input};
  if (const auto* op = node->op->as<Permute>()) return Move{.input = input, .permute = *op};
  if (const auto* op = node->op->as<Slice>()) return Move{.input = input, .slice = *op};
  if (const auto* op = node->op->as<Split>()) {
    const auto size = op->sizes.begin() + (std::ranges::find(node->outputs, y.id()) - node->outputs.begin());
    return Move{.input = input, .slice = Slice(op->axis, std::reduce(op->sizes.begin(), size), *size)};
  }
  return std::nullopt;
}

// The last first.
std::vector<Move> moves_behind(Tensor y) {
  std::vector<Move> chain;
  for (std::optional<Move> move = move_to(y); move && chain.size() < longest_view_chain; move = move_to(move->input)) {
    chain.push_back(*move);
  }
  return chain;
}

int copies_among(std::span<const Move> moves) { return static_cast<int>(std::ranges::count_if(moves, &Move::copies)); }

// Of each tensor behind `y`, the furthest first.
std::vector<View> views_behind(Tensor y) {
  const std::vector<Move> chain = moves_behind(y);
  std::vector<View> views;
  for (size_t length = chain.size(); length > 0; --length) {
    const Tensor base = chain[length - 1].input;
    std::optional order = ElementOrder(base.numel());
    for (size_t i = length; i-- > 0;) {
      const Move& move = chain[i];
      if (order && move.permute) order = order->after(*move.permute, move.input.shape());
      if (order && move.slice) order = order->after(*move.slice, move.input.shape());
    }
    if (order) views.push_back({base.id(), *order, copies_among(std::span(chain).first(length))});
  }
  return views;
}

std::vector<View> views_behind(const Produced<Concat>& cat) {
  const Shape shape = cat.inputs.front().shape();
  std::vector<std::vector<View>> by_part;
  for (const Tensor part : cat.inputs) {
    if (part.shape() != shape) return {};
    by_part.push_back(views_behind(part));
  }
  std::vector<View> views;
  for (const View& first : by_part.front()) {
    std::vector<ElementOrder> orders;
    for (const std::vector<View>& of_part : by_part) {
      const auto found = std::ranges::find(of_part, first.base, &View::base);
      if (found != of_part.end()) orders.push_back(found->order);
    }
    if (orders.size() < by_part.size()) continue;
    if (const auto order = ElementOrder::joined(orders, shape, cat.op.axis)) {
      views.push_back({first.base, *order, first.copies + 1});
    }
  }
  return views;
}

Rewritten with_fewer_moves(Tensor y) {
  if (y.numel() == 0) return std::nullopt;
  const auto cat = produced_by<Concat>(y);
  const auto reshaped = produced_by<Reshape>(y);
  for (const View& view : cat ? views_behind(*cat) : views_behind(y)) {
    if (reshaped && view.base == reshaped->inputs[0].id()) break;
    const Tensor base(y.graph(), view.base);
    const std::optional<int> copies = view.order.copies(base.numel());
    // Others may still read what lies between, so only a copy is replaced by one.
    if (copies == 0 || (copies == 1 && !reshaped && view.copies > 1)) return view.order.taken_from(base, y.shape());
  }
  return std::nullopt;
}

Tensor merged(Tensor y) { return with_fewer_moves(y).value_or(y); }

}  // namespace

Rewritten merge_views(Tensor y, Knowledge& /*known*/) { return with_fewer_moves(y); }

Rewritten hoist_view_over_linear(Tensor y, Knowledge& known) {
  const auto reshaped = produced_by<Reshape>(y);
  const auto permuted = produced_by<Permute>(y);
  if (!reshaped && !permuted) return std::nullopt;
  const Tensor rows = reshaped ? reshaped->inputs[0] : permuted->inputs[0];
  auto linear = produced_by<Linear>(rows);
  if (!linear || !known.is_read_once(rows) || y.dim() < 2 || y.size(-1) != rows.size(-1)) return std::nullopt;

  Tensor& x = linear->inputs[0];
  if (permuted) {
    if (permuted->op.axes.back() != y.axis(-1)) return std::nullopt;
    const Tensor moved = merged(call(permuted->op, {x}));
    if (copies_among(moves_behind(moved)) >= copies_among(moves_behind(x))) return std::nullopt;
    x = moved;
  } else {
    Shape shape = y.shape();
    shape.back() = x.size(-1);
    x = merged(reshape(x, shape));
  }
  y.graph().set_origin(linear->origin);
  return call(linear->op, linear->inputs);
}

Rewritten hoist_pointwise_over_reshapes(Tensor y, Knowledge& /*known*/) {
  auto function = produced_by<Pointwise>(y);
  if (!function) return std::nullopt;
  for (Tensor& input : function->inputs) {
    const auto reshaped = produced_by<Reshape>(input);
    if (!reshaped) return std::nullopt;
    input = reshaped->inputs[0];
    if (input.shape() != function->inputs[0].shape()) return std::nullopt;
  }
  return reshape(call(function->op, function->inputs), y.shape());
}

Rewritten transpose_within_matmul(Tensor y, Knowledge& /*known*/) {
  auto product = produced_by<Matmul>(y);
  if (!product) return std::nullopt;
  std::vector<size_t> last_two_swapped(y.dim());
  std::iota(last_two_swapped.begin(), last_two_swapped.end(), 0);
  std::swap(last_two_swapped[y.axis(-2)], last_two_swapped[y.axis(-1)]);
  const auto absorb = [&](Tensor& factor, bool& is_transposed) {
    const auto permuted = produced_by<Permute>(factor);
    if (!permuted || permuted->op.axes != last_two_swapped) return false;
    factor = permuted->inputs[0];
    is_transposed = !is_transposed;
    return true;
  };
  const bool absorbs_a = absorb(product->inputs[0], product->op.transpose_a);
  const bool absorbs_b = absorb(product->inputs[1], product->op.transpose_b);
  return absorbs_a || absorbs_b ? Rewritten(call(product->op, product->inputs)) : std::nullopt;
}

}  // namespace lockstep::ops::rules
