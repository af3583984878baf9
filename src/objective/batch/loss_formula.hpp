#pragma once

// The end of a model's own loss: how it follows from sums over the batch, from the batch's size and from the weights.
// A sum that carries no gradient, such as `mask.sum()`, is a *count*. If the loss is linear in the other sums, then
// passes over any parts of the batch can add up to the whole batch's loss and gradient.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "lockstep/ops/tensor.hpp"
#include "objective/batch/batch_trace.hpp"

namespace lockstep::batch {

/// What a pass's loss must be multiplied by, for the passes to add up.
enum class Weighting {
  samples,  ///< Every sum is divided by the batch's size.
  count,    ///< Every sum is divided by one and the same count.
  /// No one factor will do: the pass must know the whole batch's size and counts.
  whole_batch,
};

class LossFormula {
 public:
  /// The trace is of the loss.
  explicit LossFormula(const BatchTrace& trace);

  /// Why the passes cannot add up, if so. They are then weighted by their samples.
  const std::optional<Interaction>& interaction() const { return interaction_; }
  Weighting weighting() const { return interaction_ ? Weighting::samples : weighting_; }
  /// In all its counts.
  int64_t count_elements() const { return count_elements_; }
  /// Whether the loss has a term without any sum in it, such as a penalty on the weights.
  bool has_offset() const { return has_offset_; }

  struct Arguments {
    std::vector<ops::Tensor> sums;
    std::vector<ops::Tensor> counts;
    ops::Tensor samples;
  };
  /// Finds them in the forward pass, built for `batch` samples.
  Arguments arguments_in(Graph& pass, int64_t batch) const;
  /// What the sums would be in a batch of `samples` that has these `counts`, and is otherwise like the pass.
  Arguments extrapolated(const Arguments& of_pass, std::vector<ops::Tensor> counts, ops::Tensor samples) const;
  /// Adds the loss for these arguments to their graph.
  ops::Tensor operator()(const Arguments& arguments) const;

 private:
  /// A `Reduce` that every batch size has: the one with this index among those of its origin.
  struct Sum {
    Origin origin;
    size_t index = 0;
    ValueId argument = 0;  ///< In `graph_`.
    int power = 0;         ///< As in `powers_within_sums`.
  };
  struct Weight {
    size_t index = 0;  ///< Among the inputs of the forward pass.
    ValueId argument = 0;
  };
  class Reader;

  Graph graph_;
  std::vector<Sum> sums_;
  std::vector<Sum> counts_;
  std::vector<Weight> weights_;
  ValueId samples_ = 0;
  ValueId loss_ = 0;
  Weighting weighting_ = Weighting::samples;
  int64_t count_elements_ = 0;
  bool has_offset_ = false;
  std::optional<Interaction> interaction_;
};

}  // namespace lockstep::batch
