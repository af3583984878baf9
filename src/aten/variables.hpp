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

  /// Which input it is, unless that has been written to.
  std::optional<size_t> unwritten_input(Variable variable) const;
  /// The last value of each input that has been written to.
  std::map<size_t, ops::Tensor> written_inputs() const;

 private:
  struct Entry {
    std::optional<ops::Tensor> value;
    uint64_t version = 0;  ///< How many writes to its memory `value` has seen.
    size_t root = 0;       ///< The owner of that memory.
    std::optional<Variable> base;
    std::vector<Node> steps;  ///< From the base, each by its first input.
    std::optional<size_t> input;
    TensorType input_type;
  };

  Variable add_entry(Entry entry);
  void load(Variable variable);
  /// The base's present value, and what each step makes of it.
  std::vector<ops::Tensor> replay(const Entry& view);

  Graph& graph_;
  FrontEnd& front_end_;
  std::deque<Entry> entries_;
  std::map<ValueId, Variable> loaded_;
};

}  // namespace lockstep::aten
