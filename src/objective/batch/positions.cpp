#include "objective/batch/positions.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace lockstep::batch {
namespace {

int64_t integer_at(const ops::Constant& constant, int64_t index) {
  int32_t value = 0;
  std::memcpy(&value, &constant.bytes[index * sizeof value], sizeof value);
  return value;
}

std::optional<int64_t> slope_at(const ops::Constant& constant, int64_t stride, int64_t batch) {
  const bool counts = constant.type.dtype == DType::i32;
  const int64_t slope = counts ? integer_at(constant, stride) - integer_at(constant, 0) : 0;
  const size_t width = size_of(constant.type.dtype);
  const int64_t elements = constant.type.elements();
  for (int64_t index = stride; index < elements; ++index) {
    if ((index / stride) % batch == 0) continue;
    const bool follows =
        counts ? integer_at(constant, index) - integer_at(constant, index - stride) == slope
               : std::memcmp(&constant.bytes[index * width], &constant.bytes[(index - stride) * width], width) == 0;
    if (!follows) return std::nullopt;
  }
  return slope;
}

}  // namespace

bool Position::finds_own_sample(int64_t batch) const {
  const int64_t period = slope * batch;
  // As in `arange(batch) * tokens + lengths - 1`.
  if (has_more && first < 0 && -first < slope) return true;
  return slope > 0 && ((first % period) + period) % period < slope;
}

std::optional<Positions> positions_in(const ops::Constant& constant, int64_t batch) {
  const int64_t each = constant.type.elements() / batch;
  for (int64_t stride = each; stride > 0; --stride) {
    const std::optional<int64_t> slope = each % stride == 0 ? slope_at(constant, stride, batch) : std::nullopt;
    if (slope) return Positions{stride, {.first = *slope == 0 ? 0 : integer_at(constant, 0), .slope = *slope}};
  }
  return std::nullopt;
}

std::optional<Position> position_after(const ops::ScalarProgram& function, std::span<const Position> inputs,
                                       int64_t batch) {
  using ops::ScalarOp;
  const ops::Instruction& last = function.instructions.back();
  if (last.op == ScalarOp::input) return inputs.front();
  std::array<Position, 3> x{};
  std::optional<int64_t> number;
  Position varying;
  for (size_t index = 0; index < arity(last.op); ++index) {
    const ops::Instruction& leaf = function.instructions[last.operands.at(index)];
    if (leaf.op != ScalarOp::input) number = static_cast<int64_t>(leaf.immediate);
    x.at(index) = leaf.op == ScalarOp::input ? inputs[leaf.operands[0]] : Position{.first = number.value_or(0)};
    if (x.at(index).slope != 0) varying = x.at(index);
  }
  // No valid index is beyond such a number.
  const bool is_bound = number && (*number <= 0 || *number >= batch - 1);
  const auto only_if = [](bool holds, Position position) { return holds ? std::optional(position) : std::nullopt; };
  const bool has_more = x[0].has_more || x[1].has_more || (!number && (x[0].slope == 0 || x[1].slope == 0));
  const int64_t factor = number.value_or(0);
  switch (last.op) {
    case ScalarOp::add: return Position{x[0].first + x[1].first, x[0].slope + x[1].slope, has_more};
    case ScalarOp::sub: return Position{x[0].first - x[1].first, x[0].slope - x[1].slope, has_more};
    case ScalarOp::mul: return only_if(number.has_value(), {varying.first * factor, varying.slope * factor, has_more});
    case ScalarOp::minimum:
    case ScalarOp::maximum: return only_if(is_bound, varying);
    case ScalarOp::less:
    case ScalarOp::less_equal: return only_if(is_bound, {});
    case ScalarOp::where:
      return only_if(is_bound || (x[1].slope == x[2].slope && varying.slope != 0 &&
                                  (x[1].first - x[2].first) % (varying.slope * batch) == 0),
                     varying);
    default: return std::nullopt;
  }
}

}  // namespace lockstep::batch
