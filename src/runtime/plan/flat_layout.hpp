#pragma once

// Where each tensor lies in the flat buffers:
//
//     gradients   | dense | small tables | statistics |
//     weights     | dense | small tables | statistics | frozen tensors and whole tables |

#include <optional>
#include <vector>

#include "lockstep/compile/gradient_layout.hpp"
#include "lockstep/model/model.hpp"
#include "runtime/sparse_embedding/sparse_tables.hpp"

namespace lockstep {

/// An embedding table that is trained through a small one.
struct SparseTable {
  size_t parameter = 0;
  size_t group = 0;
  int64_t rows_offset = 0;  ///< Of the small table.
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
  /// The small table's.
  Shape shape_of(const SparseTable& table, const Model& model) const {
    return {groups[table.group].rows, model.parameters()[table.parameter].shape.back()};
  }
};

/// For a model that is not trained.
FlatLayout lay_out_weights(const Model& model);
FlatLayout lay_out_training(const Model& model, int64_t global_batch, size_t bucket_bytes);

/// A training graph's gradients in the order of `FlatLayout::summed`.
std::vector<ValueId> summed_values(const Model& model, const ModelGraph& graph, const FlatLayout& layout);

/// The part of `whole` that falls to one rank. Parts are aligned as tensors are, so some may be empty.
ops::Segment part_of(const ops::Segment& whole, int rank, int ranks);

/// The elements that are in both. There may be none.
ops::Segment overlap(const ops::Segment& one, const ops::Segment& other);

}  // namespace lockstep
