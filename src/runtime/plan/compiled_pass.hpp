#pragma once

#include <span>
#include <vector>

#include "lockstep/compile/compile.hpp"
#include "lockstep/model/model.hpp"

namespace lockstep {

/// What a value that a pass reads or writes is to the runtime.
struct Binding {
  enum class Role { input, weight, gradient, loss_sums, counts, whole_counts, output, probe_table };

  Role role = Role::input;
  size_t index = 0;  ///< Among those of its role.

  bool operator==(const Binding&) const = default;
};

/// Where the values of each role lie on the device. A role that a pass lacks may be left out.
struct PassAddresses {
  std::vector<void*> inputs;           ///< The arrays of one slot of the `InputLayout`.
  std::vector<void*> weights;          ///< By parameter.
  std::vector<void*> gradients;        ///< In the order of `FlatLayout::summed`.
  ops::LossSums* loss_sums = nullptr;  ///< By loss.
  void* counts = nullptr;
  void* whole_counts = nullptr;
  void* output = nullptr;
  std::vector<void*> probe_tables;

  void* of(const Binding& binding) const;
};

/// One pass of the model over a micro-batch of some size.
struct CompiledPass {
  Plan plan;
  std::vector<Binding> bindings;    ///< What each `Location::binding` of the plan stands for.
  std::vector<size_t> input_bytes;  ///< Of each of its inputs.

  /// As `resolve` and `Program::add` take them.
  std::vector<void*> bind(const PassAddresses& addresses) const;
};

/// Gives a model's values their roles. The inputs, of which the fields come first, the weights and the whole batch's
/// counts have theirs from the start.
class PassCompiler {
 public:
  explicit PassCompiler(const ModelGraph& model);

  void bind(Binding::Role role, ValueId value) { bind(role, std::span(&value, 1)); }
  void bind(Binding::Role role, std::span<const ValueId> values);
  /// In the order of the bindings.
  const std::vector<ValueId>& values() const { return values_; }

  CompiledPass compile(Backend& backend, const CompileOptions& options = {}) const;

 private:
  const Graph& graph_;
  std::vector<ValueId> values_;
  std::vector<Binding> bindings_;
};

}  // namespace lockstep
