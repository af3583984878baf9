#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (ids i32 [...], weight [rows, width]) → each id's row [..., width]
/// An id that names no row gives NaN, so that the guards see it.
struct Embedding : NamedOp<Embedding> {
  static constexpr std::string_view name = "embedding";
  explicit Embedding(std::optional<int64_t> untrained_row = std::nullopt) : padding_idx(untrained_row) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  std::optional<int64_t> padding_idx;  ///< The row that gets no gradient.
};

/// (dy [..., width], ids i32 [...], optionally a sum so far [rows, width]) → dweight [rows, width]
/// Adds each row of dy, in order, to the row that its id names, if there is one. With a sum so far it works in place
/// and touches no other row, so its cost does not depend on `rows`. Without one it starts from zeros.
struct EmbeddingGradient : NamedOp<EmbeddingGradient> {
  static constexpr std::string_view name = "embedding_gradient";
  EmbeddingGradient(int64_t table_rows, bool onto_sum) : rows(table_rows), accumulates(onto_sum) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override {
    return accumulates ? std::optional<size_t>(2) : std::nullopt;
  }

  int64_t rows;
  bool accumulates;  ///< It takes a sum so far.
};

/// (x [n, t, width], weight [positions, width], optionally the first token's position i32 [1]) → x + weight's rows
/// A position that names no row gives NaN.
struct PositionEmbedding : NamedOp<PositionEmbedding> {
  static constexpr std::string_view name = "position_embedding";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
};

/// (dy [n, t, width]) → dweight [positions, width]: the sum over samples, and 0 from row t on.
struct PositionEmbeddingGradient : NamedOp<PositionEmbeddingGradient> {
  static constexpr std::string_view name = "position_embedding_gradient";
  explicit PositionEmbeddingGradient(int64_t table_rows) : positions(table_rows) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  int64_t positions;
};

}  // namespace lockstep::ops
