#pragma once

// The ATen ops that an archive may use. Each file in the folders below returns the rows of one family, and table.cpp
// lists those. The manual's list of ops is made from them.
//
//   {"softsign", [](Call& c) -> Results { return c.tensor() / (1 + abs(c.tensor())); }},

#include <functional>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "aten/call.hpp"

namespace lockstep::aten {

/// An op's tensors in order, with a list counted as its tensors. A row may leave out last ones that it cannot compute,
/// and then a graph that reads one is refused.
struct Results {
  Results(Tensor only) : tensors{only} {}                        // NOLINT(*-explicit-*)
  Results(std::vector<Tensor> all) : tensors(std::move(all)) {}  // NOLINT(*-explicit-*)
  Results(std::initializer_list<Tensor> all) : tensors(all) {}

  std::vector<Tensor> tensors;
};

/// Whether PyTorch's results share memory with `self`, so that a write to either changes the other.
enum class Aliasing {
  none,
  view,
  view_if_possible,    ///< As `reshape`: the strides decide.
  view_if_only_moved,  ///< As `einsum`: a view of its lone tensor, if the row computes nothing.
  self_if_unchanged,   ///< As `contiguous`, or `dropout` in evaluation: where the row returns `self`, PyTorch may too.
};

struct Row {
  /// Without overloads, with spaces between synonyms: "abs absolute". The in-place forms follow from them.
  std::string_view names;
  /// It refuses what it cannot follow, in words that go on from the op's name: "has no mode \"cubic\"".
  std::function<Results(Call&)> translate;
  Aliasing aliasing = Aliasing::none;
};

struct Family {
  std::string_view title;  ///< In the manual: "Convolutions".
  std::vector<Row> rows;
};

const std::vector<Family>& families();

struct OpName;

/// That of its own name, or else that of its form out of place. Null if there is none.
const Row* find_row(const OpName& op);

}  // namespace lockstep::aten
