#pragma once

// `x[arange(batch), labels]` and its like use a sample's position only to find that sample again, so they do not depend
// on the split. To tell them from `x[arange(batch) - 1]`, integers are followed with their slope: by how much they rise
// from one sample to the next.

#include <cstdint>
#include <optional>
#include <span>

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::batch {

/// Sample i has `first + i * slope`, and perhaps more that comes from its own data.
struct Position {
  int64_t first = 0;
  int64_t slope = 0;  ///< 0 for anything but a position.
  bool has_more = false;

  /// As an index into an axis on which each sample has `slope` places, once or in each of several batches.
  bool finds_own_sample(int64_t batch) const;
};

struct Positions {
  int64_t stride = 1;
  Position position;
};

/// Of a constant whose size is in proportion to the batch. None if its values follow no such rule.
std::optional<Positions> positions_in(const ops::Constant& constant, int64_t batch);

/// That of a function's result, given its inputs'. None if it does more with a position than indexing needs.
std::optional<Position> position_after(const ops::ScalarProgram& function, std::span<const Position> inputs,
                                       int64_t batch);

}  // namespace lockstep::batch
