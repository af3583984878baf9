#pragma once

#include <cstddef>

#include "lockstep/ops/live_range.hpp"
#include "lockstep/ops/tensor.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

/// What a batch norm in training mode adds to its buffers. The terms are those of `ops::BatchNorm`.
struct BatchStatistics {
  size_t running_mean = 0;  ///< Among the program's inputs, as is `running_var`.
  size_t running_var = 0;
  double momentum = 0;
  ops::Tensor mean_term;
  ops::Tensor variance_term;
  ops::Tensor samples;
};

/// Gives a program its inputs, and hears what its ops mean for training. An `index` counts `Program::inputs`.
class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  /// Asked once, after `enter` for the first op that reads it, and never if none does. Floats are f32 and integers i32;
  /// a tensor of another dtype than the program's is cast. Tied inputs give one tensor.
  virtual ops::Tensor input(size_t index) = 0;

  /// Comes before each op. The graph's origin is already set to its innermost module and that one's class.
  virtual void enter(const pt2::Node& /*node*/) {}

  virtual void activation(ops::Tensor /*input*/, ops::Tensor /*output*/, LiveRange /*live*/) {}

  /// Whether the batch norm that owns this buffer normalises by it in training too, and leaves it as it is.
  virtual bool is_frozen(size_t /*running_mean*/) const { return false; }
  virtual void batch_statistics(const BatchStatistics& /*statistics*/) {}
};

}  // namespace lockstep::aten
