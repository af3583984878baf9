#pragma once

#include <functional>
#include <utility>

#include "lockstep/ops/composite.hpp"

namespace lockstep::test {

using Tensors = std::span<const ops::Tensor>;

/// Any function of tensors, as one op.
struct Expression : NamedOp<Expression, ops::Composite> {
  static constexpr std::string_view name = "expression";
  using Function = std::function<std::vector<ops::Tensor>(Tensors)>;

  explicit Expression(Function outputs) : function(std::move(outputs)) {}
  explicit Expression(const std::function<ops::Tensor(Tensors)>& output)
      : function([output](Tensors x) { return std::vector{output(x)}; }) {}
  std::vector<ops::Tensor> forward(Tensors inputs) const override { return function(inputs); }

  Function function;
};

}  // namespace lockstep::test
