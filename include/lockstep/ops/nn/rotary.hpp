#pragma once

#include "lockstep/ops/composite.hpp"

namespace lockstep::ops {

/// (x [..., heads × width], table [..., width]) → x with rotary positions, as transformers' `apply_rotary_pos_emb`
/// A token's row of the table holds the cosines of its angles, then their sines. Each angle turns one element of a
/// head's first half with its twin in the second half.
struct Rotary : NamedOp<Rotary, Composite> {
  static constexpr std::string_view name = "rotary";
  explicit Rotary(bool turns_back = false) : inverse(turns_back) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  bool inverse;  ///< It turns by the negated angles, as the gradient does.
};

/// That table for i32 `positions`, times `scale`. It has two columns for each of the `frequencies`.
Tensor rotary_table(Tensor positions, std::span<const float> frequencies, double scale);

}  // namespace lockstep::ops
