#pragma once

#include <optional>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

struct Bags {
  /// In the order of PyTorch's numbers.
  enum class Mode { sum, mean, max };

  Mode mode = Mode::sum;
  Tensor offsets;     ///< i32: where each bag starts among the ids, and optionally where the last one ends.
  int64_t count = 0;  ///< Of bags.
  std::optional<int64_t> padding_idx;        ///< An id that is in no bag.
  std::optional<Tensor> per_sample_weights;  ///< One for each id.
};

/// Reduces the table's rows for each bag of flat `ids`, to [bags, width]. An empty bag gives zeros.
Tensor embedding_bag(Tensor ids, Tensor table, const Bags& bags);

}  // namespace lockstep::ops
