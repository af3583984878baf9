#pragma once

// How a value of a forward pass depends on the batch. A graph has its batch size baked into shapes and numbers, so the
// pass is built at two sizes, and what differs between them belongs to the batch.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/objective/objective.hpp"
#include "objective/batch/positions.hpp"
#include "objective/batch/sample_strides.hpp"

namespace lockstep::batch {

struct ValueTrace {
  SampleStride stride;
  Position position;        ///< For integers such as `arange(batch)`.
  bool grows = false;       ///< Its size is in proportion to the batch's.
  bool of_samples = false;  ///< It is computed from the samples, or from their random numbers.
  bool trained = false;     ///< A gradient flows through it, from the result to a weight.
  bool is_sum = false;      ///< A node has summed it over the batch.
  /// The node that made it a property of the whole batch: a sum over the samples, or a number made from their count.
  const Node* whole_batch = nullptr;
};

class BatchTrace {
 public:
  using Pick = std::function<ValueId(const LossInputs&)>;

  /// Traces all that the value which `pick` gives is computed from.
  BatchTrace(const BuildForward& build, bool training, const Pick& pick);
  BatchTrace(const BatchTrace&) = delete;
  BatchTrace& operator=(const BatchTrace&) = delete;
  ~BatchTrace() = default;

  /// The first place where a sample's values depend on the others.
  const std::optional<Interaction>& interaction() const { return interaction_; }
  /// Whether they do so through nothing but sums over the batch, and its size. Otherwise the trace is cut short.
  bool is_complete() const { return is_complete_; }

  // Of the smaller pass.
  const Graph& graph() const { return small_.graph; }
  int64_t batch() const { return small_.batch; }
  ValueId result() const { return result_; }
  std::span<const Node> nodes() const { return nodes_; }
  const ValueTrace& of(ValueId value) const { return values_.at(value); }

  /// The same node in the larger pass.
  const Node& twin_of(const Node& node) const { return twins_.at(&node - nodes_.data()); }
  /// The power of the batch size that a number is in proportion to, given its value in both passes.
  std::optional<int> power_of_batch(double small, double large) const;

 private:
  using Problem = std::optional<std::string>;

  bool build_twins(const BuildForward& build, bool training, const Pick& pick, int64_t small, int64_t large);
  void trace_inputs();
  void trace_gradients();
  Problem trace(const Node& node);
  Problem trace_sizes(const Node& node);
  Problem trace_strides(const Node& node);
  Problem trace_positions(const Node& node);
  void trace_whole_batch(const Node& node);
  bool reads_positions(const Node& node) const;
  bool has_batch_sized_number(const Node& node) const;
  bool any_input(const Node& node, bool ValueTrace::* property) const;

  ForwardPass small_;
  ForwardPass large_;
  ValueId result_ = 0;
  std::vector<Node> nodes_;
  std::vector<Node> twins_;
  std::vector<ValueTrace> values_;
  std::optional<Interaction> interaction_;
  bool is_complete_ = false;
};

/// The values that no node computes, in their order.
std::vector<ValueId> inputs_of(const Graph& graph);

}  // namespace lockstep::batch
