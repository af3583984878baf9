#pragma once

// A value at the end of a loss, as a sum of terms. Of each term, only its powers of a sum, a count and the batch's size
// matter here: `sum / count` is {1, -1, 0}, a mean over the samples {1, 0, -1}, and a penalty on the weights {0, 0, 0}.

#include <compare>
#include <optional>
#include <set>
#include <span>

#include "lockstep/graph/graph.hpp"

namespace lockstep::batch {

struct Term {
  int sum = 0;
  int count = 0;
  int samples = 0;

  auto operator<=>(const Term&) const = default;
};

struct Terms {
  std::set<Term> all{Term{}};
  bool divides_by_count = false;
  /// Some count, or the batch's size, went through a function such as `clamp`. The powers then leave it out.
  bool bent = false;

  bool has_sum() const;
};

/// For an op other than `Elementwise`.
bool only_adds_and_moves(const Op& op);

/// Those of a node's results, given its inputs'. None if it is not linear in the sums.
std::optional<Terms> terms_after(const Node& node, std::span<const Terms> inputs);

}  // namespace lockstep::batch
