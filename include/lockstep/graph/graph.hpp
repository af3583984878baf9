#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/core/precision.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep {

/// Which part of the model a node computes, for messages.
struct Origin {
  std::string layer;
  std::string type;
  bool backward = false;
  std::string source;  ///< "model.py:42", for an exported model.

  bool operator==(const Origin&) const = default;
};

/// "backward, conv1 (conv2d)"
std::string to_string(const Origin& origin);

struct Value {
  TensorType type;
  std::string name;
  Precision precision = Precision::fp32;  ///< In which the caller holds an input. It changes no result.
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Origin origin;
};

/// Ops in an order in which they can run. Every value is written once, and its type is known.
class Graph {
 public:
  ValueId add_input(std::string name, TensorType type);

  /// Returns the outputs.
  std::vector<ValueId> add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs);

  /// Returns the first output.
  template <typename ConcreteOp>
  ValueId add(ConcreteOp op, std::vector<ValueId> inputs) {
    return add_node(std::make_shared<const ConcreteOp>(std::move(op)), std::move(inputs)).front();
  }

  /// Adds those nodes of `body` that its `results` need. `ids` maps its values to this graph's: at first its inputs,
  /// and afterwards also what was added.
  void append(const Graph& body, std::span<const ValueId> results, std::map<ValueId, ValueId>& ids);

  /// Removes the nodes that the `results` do not need. Their values stay, as inputs that nothing reads.
  void remove_dead_nodes(std::span<const ValueId> results);

  /// Applies to the nodes added from here on, and names their outputs.
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  void rename(ValueId value, std::string name) { values_.at(value).name = std::move(name); }
  void set_precision(ValueId input, Precision precision) { values_.at(input).precision = precision; }

  const Origin& origin() const { return origin_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& values() const { return values_; }
  /// Null for an input. Adding a node moves the others.
  const Node* producer(ValueId value) const;
  /// A copy, since adding a node moves the values.
  Shape shape(ValueId value) const { return values_.at(value).type.shape; }
  std::vector<TensorType> types(std::span<const ValueId> values) const;
  double flops(const Node& node) const { return node.op->flops(types(node.inputs)); }

 private:
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  Origin origin_;
};

/// The nodes that write in place, and those that they or the `results` need, in their order.
std::vector<Node> live_nodes(std::span<const Node> nodes, std::span<const ValueId> results);

}  // namespace lockstep
