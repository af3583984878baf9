#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

class Graph;

/// An index into a `Graph`'s values.
using ValueId = size_t;

/// What an op needs to know to emit its gradient.
struct GradientRequest {
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::optional<ValueId>> output_gradients;  ///< None for an output that leads to no loss.
  std::vector<bool> wanted;                              ///< For each input.

  /// Output 0's, for an op that defines no other. It refuses if another output has one, which would be lost.
  ValueId output_gradient() const;
};

/// One for each input; none where it was not wanted, or is zero.
using InputGradients = std::vector<std::optional<ValueId>>;

/// An operation's attributes, shape rule and gradient. How to compute it is each back end's business.
class Op {
 public:
  virtual ~Op() = default;

  /// The key of the back ends' kernel tables.
  virtual std::string_view kind() const = 0;

  /// Null if it is of another kind.
  template <typename ConcreteOp>
  const ConcreteOp* as() const {
    return kind() == ConcreteOp::name ? static_cast<const ConcreteOp*>(this) : nullptr;
  }

  /// The outputs' types. Inputs that a config could get wrong are refused with a message that goes on from a layer's
  /// name: "needs a flat input, but gets ...".
  virtual std::vector<TensorType> infer(std::span<const TensorType> inputs) const = 0;

  /// Adds the ops that compute the wanted gradients. By default it refuses.
  virtual InputGradients gradient(Graph& graph, const GradientRequest& request) const;

  /// Its outputs count as constants in a backward pass.
  virtual bool stops_gradient() const { return false; }

  /// Adds the same computation in simpler ops, and returns their results; none if it has no such form. `compile` uses
  /// it where a back end has no kernel for the op.
  virtual std::vector<ValueId> decompose(Graph& /*graph*/, std::span<const ValueId> /*inputs*/) const { return {}; }

  /// The multiplications and additions in its products of matrices. It counts what the result needs: causal attention
  /// only the pairs that it sees, and a gradient nothing that it computes again.
  virtual double flops(std::span<const TensorType> /*inputs*/) const { return 0; }

  /// The input whose memory `output` is, if the op updates that input in place or is a view of it.
  virtual std::optional<size_t> aliased_input(size_t /*output*/) const { return std::nullopt; }

  /// A view gives its row-major input another shape, and needs no kernel.
  virtual bool is_view() const { return false; }
};

/// Gives `Derived` its `kind()` from its static `name`.
template <typename Derived, typename Base = Op>
class NamedOp : public Base {
 public:
  std::string_view kind() const final { return Derived::name; }
};

}  // namespace lockstep
