#pragma once

// The sample that `save_model` stores: see python/lockstep/_torch/archive.py.

#include <optional>
#include <string>
#include <vector>

#include "lockstep/pt2/archive.hpp"
#include "setup/self_check/sketch.hpp"

namespace lockstep::self_check {

/// One of PyTorch's results.
struct Expected {
  std::string name;  ///< An output's position, or a parameter's name.
  int64_t elements = 0;
  Sketch sketch{};
  double tolerance = 0;  ///< Of the distance from it.
};

/// The random numbers that PyTorch drew.
struct Draw {
  std::string node;    ///< The name of their tensor in the graph,
  std::string tensor;  ///< and in the archive.
};

struct SamplePass {
  std::vector<Draw> draws;  ///< In the order in which they run.
  std::vector<Expected> outputs;
  std::vector<Expected> gradients;
};

struct Sample {
  /// What export has lost, with the fix, if `save_model` found that already.
  std::optional<std::string> refusal;
  std::vector<std::string> inputs;  ///< The archive's tensors, in the order of the user's inputs.
  std::vector<std::string> filled;  ///< Parameters of zeros, for which PyTorch took their `filling`.
  SamplePass training;
  SamplePass evaluation;
};

/// Not if plain `torch.export.save` wrote it.
bool has_sample(const pt2::Archive& archive);
std::optional<Sample> read_sample(const pt2::Archive& archive);

[[noreturn]] void refuse_damaged_sample(const pt2::Archive& archive, std::string_view fault);

}  // namespace lockstep::self_check
