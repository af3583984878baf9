#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/aten/front_end.hpp"
#include "lockstep/ops/constant_folder.hpp"
#include "lockstep/ops/tensor.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

using ops::Operand;
using ops::Tensor;

class Scope;

/// One call of an ATen op, as its row sees it. Arguments have the names of native_functions.yaml. One that has its
/// default may be missing, so the row gives the default. An argument that is given and never read is refused.
class Call {
 public:
  Call(Scope& scope, const pt2::Node& node);

  Graph& graph();
  FrontEnd& front_end();
  ops::ConstantFolder& constants();
  const pt2::Node& node() const { return node_; }
  /// The graph or subgraph that the node is in.
  const pt2::Graph& program_graph() const;
  int64_t batch() const;
  /// Each sample's random key, i64 [batch].
  Tensor sample_keys() const;
  /// The step's, i64 [1].
  Tensor step_key() const;
  /// Tells the user, in a sentence, where the graph differs from PyTorch.
  void warn(std::string sentence);
  /// Tells this call from the program's others, and is the same at each batch size and in each mode.
  uint64_t number_in_program() const;
  /// "Tensor" for `add.Tensor`, and "default" for none.
  std::string_view overload() const;
  /// False in an evaluation that is derived from a training graph. Read a flag of the mode with `training`.
  bool in_training_pass() const;
  /// A flag such as `train`, and false in an evaluation.
  bool training(std::string_view name);

  /// Whether it is given, and not None. This does not count as reading it, unless it is None.
  bool has(std::string_view name);
  bool is_tensor(std::string_view name) const;
  /// Says that the argument changes no result.
  void ignore(std::string_view name);

  /// A number becomes a tensor of no axes.
  Tensor tensor(std::string_view name = "self");
  std::optional<Tensor> optional_tensor(std::string_view name);
  /// A tensor or a number.
  Operand operand(std::string_view name);
  std::vector<Tensor> tensors(std::string_view name);
  std::vector<std::optional<Tensor>> optional_tensors(std::string_view name);
  /// The dtype that PyTorch has for it.
  pt2::ScalarType scalar_type(std::string_view name) const;
  /// What the archive says of a tensor.
  const pt2::TensorMeta& meta(std::string_view name) const;
  /// Which of the program's inputs a tensor is, if it is one and has not been written to. This counts as reading it.
  std::optional<size_t> input_index(std::string_view name);
  /// Has `running_mean` and `running_var` moved after the step. A later op that reads one is refused.
  void update_statistics(const BatchStatistics& statistics);

  // Each gives `fallback` for one that is missing or None, and refuses if there is no fallback. Symbolic sizes come as
  // numbers.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  double number(std::string_view name, std::optional<double> fallback = std::nullopt);
  bool flag(std::string_view name, std::optional<bool> fallback = std::nullopt);
  std::string text(std::string_view name, std::optional<std::string> fallback = std::nullopt);
  int dim(std::string_view name = "dim", std::optional<int> fallback = std::nullopt);
  std::optional<double> optional_number(std::string_view name);
  // Each is empty for one that is missing or None, and takes a lone value as a list of one.
  std::vector<int64_t> integers(std::string_view name);
  std::vector<double> numbers(std::string_view name);
  std::vector<int> dims(std::string_view name = "dim");
  /// Exactly `count`, as for `int[2] stride`: a lone value is repeated, and so is `fallback` if the list is empty.
  std::vector<int64_t> integers(std::string_view name, size_t count, std::optional<int64_t> fallback = std::nullopt);

  // What the archive says of the results, with a list counted as its tensors. The translator casts each to its dtype,
  // so `dtype`, `layout`, `device`, `pin_memory` and `memory_format` need not be read.
  size_t result_count() const;
  Shape result_shape(size_t result = 0) const;
  DType result_dtype(size_t result = 0) const;
  const pt2::TensorMeta& result_meta(size_t result = 0) const;

  // For the translator.
  /// None for one that is missing or None.
  const pt2::Argument* find(std::string_view name) const;
  /// Refuses an argument that has not been read.
  void check_all_read() const;

 private:
  const pt2::Argument* read(std::string_view name);
  const pt2::Argument& require(std::string_view name);
  /// Those of a list, a lone value, or none.
  std::vector<const pt2::Argument*> items(std::string_view name);
  Operand to_operand(const pt2::Argument& argument);
  Tensor to_tensor(const pt2::Argument& argument);

  Scope& scope_;
  const pt2::Node& node_;
  std::vector<const pt2::Argument*> results_;
  std::vector<bool> is_read_;
};

}  // namespace lockstep::aten
