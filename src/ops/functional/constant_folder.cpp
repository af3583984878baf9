#include "lockstep/ops/constant_folder.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep::ops {
namespace {

using Folded = std::optional<FoldedTensor>;
using FoldedInputs = std::span<const FoldedTensor* const>;

/// A mask for 8192 tokens.
constexpr int64_t most_folded_elements = int64_t{1} << 26U;
/// Marks an element that cannot be computed here. A true NaN is of no use to know either.
constexpr double not_known = std::numeric_limits<double>::quiet_NaN();

// `element` may change the index that it gets.
template <typename Element>
Folded tabulate(const Shape& shape, const Element& element) {
  const int64_t count = element_count(shape);
  if (count == 0 || count > most_folded_elements) return std::nullopt;
  FoldedTensor table{.shape = shape, .values = std::vector<float>(count)};
  Shape index(shape.size());
  Shape copy;
  for (float& value : table.values) {
    copy = index;
    const double exact = element(copy);
    value = static_cast<float>(exact);
    if (value != exact) return std::nullopt;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
  return table;
}

bool varies_along(const FoldedTensor& x, size_t axis) {
  const auto [outer, size, inner] = split_at(x.shape, axis);
  for (int64_t block = 0; block < outer; ++block) {
    const float* first = x.values.data() + (block * size * inner);
    if (!std::equal(first + inner, first + (size * inner), first)) return true;
  }
  return false;
}

Folded without_repeats(Folded x) {
  if (!x) return x;
  Shape shape = x->shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && !varies_along(*x, axis)) shape[axis] = 1;
  }
  return shape == x->shape ? x : tabulate(shape, [&](Shape& index) { return x->at(index); });
}

double exact_result(const Instruction& instruction, const double* earlier) {
  const double a = earlier[instruction.operands[0]];
  const double b = earlier[instruction.operands[1]];
  switch (instruction.op) {
    case ScalarOp::constant: return instruction.immediate;
    case ScalarOp::cast:
      if (instruction.dtype == DType::boolean) return a != 0 ? 1 : 0;
      if (instruction.dtype == DType::f32) return a;
      return std::abs(a) <= std::numeric_limits<int32_t>::max() ? std::trunc(a) : not_known;
    case ScalarOp::neg: return -a;
    case ScalarOp::add: return a + b;
    case ScalarOp::sub: return a - b;
    case ScalarOp::mul: return a * b;
    case ScalarOp::minimum: return std::min(a, b);
    case ScalarOp::maximum: return std::max(a, b);
    case ScalarOp::equal: return a == b ? 1 : 0;
    case ScalarOp::not_equal: return a != b ? 1 : 0;
    case ScalarOp::less: return a < b ? 1 : 0;
    case ScalarOp::less_equal: return a <= b ? 1 : 0;
    case ScalarOp::where: return a != 0 ? b : earlier[instruction.operands[2]];
    default: return not_known;
  }
}

Folded fold_elementwise(const Elementwise& op, FoldedInputs inputs) {
  Shape shape(op.shape.size(), 1);
  for (const FoldedTensor* input : inputs) shape = broadcast_shapes(shape, input->shape);
  std::array<double, ScalarProgram::max_instructions> results{};
  return tabulate(shape, [&](Shape& index) {
    double* result = results.data();
    for (const Instruction& instruction : op.program.instructions) {
      *result = instruction.op == ScalarOp::input ? inputs[instruction.operands[0]]->at(index)
                                                  : exact_result(instruction, results.data());
      if (std::isnan(*result++)) return not_known;
    }
    return results.at(op.program.outputs.front());
  });
}

Folded fold_constant(const Constant& op) {
  const std::byte* next = op.bytes.data();
  const auto take = [&]<typename Number>(Number number) {
    std::memcpy(&number, next, sizeof number);
    next += sizeof number;
    return static_cast<double>(number);
  };
  return tabulate(op.type.shape, [&](Shape& /*index*/) {
    switch (op.type.dtype) {
      case DType::f32: return take(float{});
      case DType::i32: return take(int32_t{});
      case DType::boolean: return take(uint8_t{});
      default: return not_known;
    }
  });
}

Folded fold_reshape(const FoldedTensor& x, const Shape& from, const Shape& to) {
  if (x.values.size() == 1) return FoldedTensor{.shape = Shape(to.size(), 1), .values = x.values};
  // Where only axes of size 1 come and go, the others stay as they are.
  Shape shape = to;
  size_t source = 0;
  for (int64_t& size : shape) {
    if (size == 1) continue;
    while (from[source] == 1) ++source;
    if (from[source] != size) {
      Folded whole = tabulate(from, [&](Shape& index) { return x.at(index); });
      if (whole) whole->shape = to;
      return whole;
    }
    size = x.shape[source++];
  }
  return FoldedTensor{.shape = shape, .values = x.values};
}

Folded fold_permute(const Permute& op, const FoldedTensor& x) {
  Shape source(x.shape.size());
  return tabulate(op.infer(std::vector<TensorType>{{x.shape}}).front().shape, [&](Shape& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) source[op.axes[axis]] = index[axis];
    return x.at(source);
  });
}

Shape with_size(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

Folded fold_slice(const Slice& op, const FoldedTensor& x) {
  return tabulate(with_size(x.shape, op.axis, std::min(op.size, x.shape[op.axis])), [&](Shape& index) {
    index[op.axis] = op.begin + (index[op.axis] * op.step);
    return x.at(index);
  });
}

Folded fold_pad(const Pad& op, const FoldedTensor& x, const Shape& shape) {
  return tabulate(with_size(x.shape, op.axis, op.size), [&](Shape& index) {
    const int64_t offset = index[op.axis] - op.begin;
    index[op.axis] = offset / op.step;
    return offset >= 0 && offset % op.step == 0 && index[op.axis] < shape[op.axis] ? x.at(index) : 0;
  });
}

Folded fold_gather(const Gather& op, FoldedInputs inputs, const Shape& table, const Shape& picks) {
  for (size_t axis = 0; axis < table.size(); ++axis) {
    if (axis != op.axis && picks[axis] != table[axis] && picks[axis] != 1) return std::nullopt;
  }
  return tabulate(broadcast_shapes(with_size(inputs[0]->shape, op.axis, 1), inputs[1]->shape), [&](Shape& index) {
    index[op.axis] = static_cast<int64_t>(inputs[1]->at(index));
    return index[op.axis] >= 0 && index[op.axis] < table[op.axis] ? inputs[0]->at(index) : not_known;
  });
}

Folded fold_cumsum(const Cumsum& op, const FoldedTensor& x, const Shape& shape) {
  if (op.reverse) return std::nullopt;
  Folded sums = tabulate(with_size(x.shape, op.axis, shape[op.axis]), [&](Shape& index) { return x.at(index); });
  if (!sums) return sums;
  const AxisSplit split = split_at(sums->shape, op.axis);
  for (int64_t i = 0; i < std::ssize(sums->values); ++i) {
    if (i / split.inner % split.size == 0) continue;
    const double exact = static_cast<double>(sums->values[i]) + sums->values[i - split.inner];
    sums->values[i] = static_cast<float>(exact);
    if (sums->values[i] != exact) return std::nullopt;
  }
  return sums;
}

Folded fold_primitive(const Op& op, FoldedInputs inputs, std::span<const TensorType> types) {
  if (const auto* as = op.as<Elementwise>()) return fold_elementwise(*as, inputs);
  if (const auto* as = op.as<Constant>()) return fold_constant(*as);
  if (const auto* as = op.as<Reshape>()) return fold_reshape(*inputs[0], types[0].shape, as->shape);
  if (const auto* as = op.as<Permute>()) return fold_permute(*as, *inputs[0]);
  if (const auto* as = op.as<Slice>()) return fold_slice(*as, *inputs[0]);
  if (const auto* as = op.as<Pad>()) return fold_pad(*as, *inputs[0], types[0].shape);
  if (const auto* as = op.as<Cumsum>()) return fold_cumsum(*as, *inputs[0], types[0].shape);
  if (const auto* as = op.as<Gather>()) return fold_gather(*as, inputs, types[0].shape, types[1].shape);
  return std::nullopt;
}

}  // namespace

float FoldedTensor::at(std::span<const int64_t> index) const {
  const int64_t* position = index.data() + (index.size() - shape.size());
  int64_t offset = 0;
  for (const int64_t size : shape) {
    offset = (offset * size) + (size > 1 ? *position : 0);
    ++position;
  }
  return values[offset];
}

const FoldedTensor* ConstantFolder::fold(Tensor tensor) {
  // Not by recursion, since an unrolled loop makes a deep graph.
  std::vector<ValueId> pending{tensor.id()};
  while (!folded_.contains(tensor.id())) {
    const ValueId value = pending.back();
    const Node* node = tensor.graph().producer(value);
    Folded result;
    if (node != nullptr && node->outputs.size() == 1) {
      const auto missing = std::ranges::find_if(
          node->inputs, [&](ValueId input) { return !folded_.contains(input) || !folded_[input]; });
      if (missing != node->inputs.end() && !folded_.contains(*missing)) {
        pending.push_back(*missing);
        continue;
      }
      if (missing == node->inputs.end()) result = compute(tensor.graph(), *node);
    }
    folded_[value] = std::move(result);
    pending.pop_back();
  }
  const Folded& result = folded_[tensor.id()];
  return result ? &*result : nullptr;
}

Folded ConstantFolder::compute(const Graph& graph, const Node& node) const {
  const std::vector<TensorType> types = graph.types(node.inputs);
  std::vector<const FoldedTensor*> inputs;
  Graph body;
  std::vector<ValueId> arguments;
  for (const ValueId input : node.inputs) {
    const Folded& known = folded_.at(input);
    if (!known) return std::nullopt;
    arguments.push_back(body.add_input("", types[inputs.size()]));
    inputs.push_back(&*known);
  }
  const std::vector<ValueId> results = node.op->decompose(body, arguments);
  if (results.empty()) return without_repeats(fold_primitive(*node.op, inputs, types));

  ConstantFolder of_body;
  for (const ValueId argument : arguments) of_body.folded_[argument] = *inputs[argument];
  const FoldedTensor* result = of_body.fold({body, results.front()});
  return result != nullptr ? Folded(*result) : std::nullopt;
}

}  // namespace lockstep::ops
