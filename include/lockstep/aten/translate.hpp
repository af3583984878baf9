#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/aten/front_end.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

enum class Mode {
  as_exported,
  evaluation,  ///< As `eval()`, so far as clearing each op's training flag gives that.
};

struct TranslateOptions {
  int64_t batch = 1;
  Mode mode = Mode::as_exported;
  std::optional<ops::Tensor> sample_keys;  ///< i64 [batch]. Without them, an op that draws random numbers is refused.
  std::optional<ops::Tensor> step_key;     ///< i64 [1], for random tensors without a batch axis.
};

struct Translation {
  /// What `forward` returns, flattened. None for what is no tensor.
  std::vector<std::optional<ops::Tensor>> outputs;
  /// The last value of each input that the program writes to, by its index. Batch statistics are not among them.
  std::map<size_t, ops::Tensor> mutated;
  /// NaN if an integer has overflowed or an index is out of range, and else 0. None if neither can happen.
  std::optional<ops::Tensor> fault;
  /// Sentences on where the graph differs from PyTorch, such as in its precision.
  std::vector<std::string> warnings;
};

/// Adds a program's ops to a graph, at one batch size. One refusal lists all that is not supported.
Translation translate(const pt2::Program& program, Graph& graph, FrontEnd& front_end, const TranslateOptions& options);

}  // namespace lockstep::aten
