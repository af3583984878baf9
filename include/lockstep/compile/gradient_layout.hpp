#pragma once

#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep {

/// A slice of the flat gradients that is all-reduced as one.
struct Bucket {
  ops::Segment slice{};
  std::vector<size_t> parameters;
};

/// Where each parameter lies in the flat buffers of weights, gradients and optimizer state. They lie in the order in
/// which the backward pass finishes their gradients, so that a bucket is a slice and needs no copy.
struct GradientLayout {
  std::vector<ops::Segment> segments;  ///< By parameter.
  std::vector<Bucket> buckets;         ///< In the order of their all-reduces, which is equal on all ranks.
  int64_t elements = 0;

  TensorType flat_type(DType dtype = DType::f32) const { return {.shape = {elements}, .dtype = dtype}; }
};

/// `gradients` has a value of `graph` for each parameter. A bucket is closed as soon as it holds `bucket_bytes`.
GradientLayout lay_out_gradients(const Graph& graph, std::span<const ValueId> gradients, size_t bucket_bytes);

}  // namespace lockstep
