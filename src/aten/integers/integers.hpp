#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "aten/integers/wide_integer.hpp"

namespace lockstep::aten {

class Call;
struct Row;

/// Keeps integers from going wrong silently, though a graph's have 32 bits and no NaN.
///
/// Sums, products and bits are also computed in 64 bits, so a hash is exact up to its `%` or `&`. Whatever else reads a
/// value that needs more than 32 bits is a fault, and so is an index out of range.
class Integers {
 public:
  explicit Integers(Graph& graph) : graph_(graph) {}

  /// In place of the row's own `translate`, for a call whose first result holds no floats.
  std::vector<ops::Tensor> translate(Call& call, const Row& row);
  /// It is a fault if one of the nodes from `first_node` on overflows.
  void check_nodes(size_t first_node);

  /// From now on, faults count only if this holds, as in a branch of `cond`.
  void push_condition(ops::Tensor holds);
  void pop_condition() { conditions_.pop_back(); }

  /// NaN after any fault, and else 0. None if there can be none. `results` are those that leave the program.
  std::optional<ops::Tensor> finish(std::span<const ops::Tensor> results);

 private:
  struct Fault {
    ops::Tensor flags;
    Origin origin;
  };
  struct Wide {
    WideInteger value;
    Fault if_narrowed;
  };

  std::optional<ops::Tensor> arithmetic(Call& call, const Row& row, std::string_view name);
  WideInteger widened(Call& call, std::string_view name);
  void check_indices(Call& call, std::string_view op);
  Fault fault(ops::Tensor flags, std::string_view kind) const;

  Graph& graph_;
  std::map<ValueId, Wide> wide_;                      ///< By its lowest 32 bits, which are what a variable holds.
  std::vector<std::pair<size_t, size_t>> own_nodes_;  ///< The ranges of nodes that read those with no loss.
  std::vector<Fault> faults_;
  std::vector<ops::Tensor> conditions_;
};

}  // namespace lockstep::aten
