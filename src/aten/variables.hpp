#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "lockstep/aten/front_end.hpp"

namespace lockstep::aten {

/// One of PyTorch's tensors. A graph's values never change, so it names another after each write.
struct Variable {
  size_t index = 0;
};

/// Follows writes to tensors that share memory, in their values and in their gradients.
///
/// A view keeps the nodes that made it from its base. A write to it is put back through them, as by `slice_scatter`.
/// After a write elsewhere in its memory, they are run again.
class Variables {
 public:
  Variables(Graph& graph, FrontEnd& front_end) : graph_(graph), front_end_(front_end) {}

  Variable add(ops::Tensor value);
  /// The front end is asked for it when it is first read.
  Variable add_input(size_t input, TensorType type);
  /// The nodes from `first_node` on have made `value` from the base's, and have only moved or detached its elements.
  Variable add_view(Variable base, ops::Tensor value, size_t first_node);

  ops::Tensor read(Variable variable);
  void write(Variable variable, ops::Tensor value);

  /// Which input it is, unless `write` has changed that.
  std::optional<size_t> unwritten_input(Variable variable);
  /// Says that PyTorch has written to it, but lockstep will only after the step. It can then no longer be read.
  void defer_write(Variable variable) { entries_[entries_[variable.index].root].has_pending_write = true; }
  /// The last value of each input that has been written to.
  std::map<size_t, ops::Tensor> written_inputs() const;

 private:
  /// An output of one of the graph's nodes, as a function of its first input.
  struct Step {
    size_t node = 0;
    ValueId output = 0;
  };

  struct Entry {
    std::optional<ops::Tensor> value;
    uint64_t version = 0;  ///< How many writes to its memory `value` has seen.
    size_t root = 0;       ///< The owner of that memory.
    std::optional<Variable> base;
    std::vector<Step> steps;  ///< From the base.
    std::optional<size_t> input;
    TensorType input_type;
    bool has_pending_write = false;
  };

  Variable add_entry(Entry entry);
  void load(Variable variable);
  /// One that has no other output.
  Node node_of(Step step) const;
  /// The base's present value, and what each step makes of it.
  std::vector<ops::Tensor> replay(const Entry& view);

  Graph& graph_;
  FrontEnd& front_end_;
  std::deque<Entry> entries_;
  std::map<ValueId, Variable> loaded_;
};

}  // namespace lockstep::aten
