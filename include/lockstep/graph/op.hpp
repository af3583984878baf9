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
  ValueId output_gradient = 0;  ///< Of output 0. No gradient flows through further outputs.
  std::vector<bool> wanted;     ///< For each input.
};

/// One for each input; none where it was not wanted.
using InputGradients = std::vector<std::optional<ValueId>>;

/// An operation's attributes, shape rule and gradient. How to compute it is each back end's business.
class Op {
 public:
  virtual ~Op() = default;

  /// The key of the back ends' kernel tables.
  virtual std::string_view kind() const = 0;

  /// The outputs' types. Inputs that a config could get wrong are refused with a message that goes on from a layer's
  /// name: "needs a flat input, but gets ...".
  virtual std::vector<TensorType> infer(std::span<const TensorType> inputs) const = 0;

  /// Adds the ops that compute the wanted gradients.
  virtual InputGradients gradient(Graph& graph, const GradientRequest& request) const;

  /// The input whose memory `output` is, if the op updates that input in place or is a view of it.
  virtual std::optional<size_t> aliased_input(size_t /*output*/) const { return std::nullopt; }

  /// A view gives its row-major input another shape, and needs no kernel.
  virtual bool is_view() const { return false; }
};

/// Gives `Derived` its `kind()` from its static `name`.
template <typename Derived>
class NamedOp : public Op {
 public:
  std::string_view kind() const final { return Derived::name; }
};

}  // namespace lockstep
