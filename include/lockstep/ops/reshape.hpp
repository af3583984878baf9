#pragma once

#include <utility>

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (x) → the same elements in row-major order, under another shape.
struct Reshape : NamedOp<Reshape> {
  static constexpr std::string_view name = "reshape";
  explicit Reshape(Shape result) : shape(std::move(result)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 0; }
  bool is_view() const override { return true; }

  Shape shape;
};

/// (x) → a copy of it in the layout `to`. Only `compile` emits it; `from` equals `to` for a plain copy.
struct Reorder : NamedOp<Reorder> {
  static constexpr std::string_view name = "reorder";
  Reorder(Layout source, Layout target) : from(source), to(target) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  Layout from;
  Layout to;
};

}  // namespace lockstep::ops
