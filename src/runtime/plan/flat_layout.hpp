#pragma once

// Where each tensor lies in the flat buffers:
//
//     gradients   | dense | gathered rows | statistics |
//     weights     | dense | gathered rows | statistics | frozen tensors and whole tables |
//
// Offsets count floats, though a frozen matrix may lie in 16 bits.

#include <optional>
#include <vector>

#include "lockstep/compile/gradient_layout.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/sparse_embedding/sparse_tables.hpp"

namespace lockstep {

/// An embedding table that gets sparse updates.
struct SparseTable {
  size_t parameter = 0;
  size_t group = 0;
  int64_t rows_offset = 0;  ///< Of its gathered rows.
};

struct FlatLayout {
  /// The parameters that have a place among the gradients: the trained ones, then the running statistics, each in the
  /// model's order. `segments` and each bucket's `parameters` follow this list.
  std::vector<size_t> summed;
  size_t trained = 0;  ///< How many of them.
  std::vector<ops::Segment> segments;
  std::vector<Bucket> buckets;  ///< None holds tensors of two kinds.
  int64_t dense_end = 0;
  int64_t trained_end = 0;
  int64_t summed_end = 0;

  std::vector<int64_t> weight_offsets;  ///< Where each parameter lies whole among the weights.
  int64_t weights_end = 0;
  std::vector<IdGroup> groups;
  std::vector<SparseTable> tables;

  TensorType summed_type(DType dtype = DType::f32) const { return {.shape = {summed_end}, .dtype = dtype}; }
  /// Of the gathered rows.
  Shape shape_of(const SparseTable& table, const Model& model) const {
    return {groups[table.group].rows, model.parameters()[table.parameter].shape.back()};
  }
};

/// For a model that is not trained.
FlatLayout lay_out_weights(const Model& model);
FlatLayout lay_out_training(const Model& model, int64_t global_batch, size_t bucket_bytes);

/// A training graph's gradients in the order of `FlatLayout::summed`.
std::vector<ValueId> summed_values(const Model& model, const ModelGraph& graph, const FlatLayout& layout);

/// The elements that are in both. There may be none.
ops::Segment overlap(const ops::Segment& one, const ops::Segment& other);

}  // namespace lockstep
