#pragma once

#include <map>
#include <span>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::test {

/// A graph with the data to run it on.
struct Program {
  ValueId add_input(const HostTensor& tensor) {
    inputs.push_back(graph.add_input(tensor.name, tensor.type));
    data.push_back(tensor);
    return inputs.back();
  }

  Graph graph;
  std::vector<ValueId> inputs;
  std::vector<HostTensor> data;
  /// What an op updates in place is named by its input.
  std::vector<ValueId> results;
  /// The results that are accumulated, and what each is added to.
  std::map<ValueId, HostTensor> sums_so_far;
  bool fuse = true;
};

/// Compiles the program, runs it through the asynchronous interface alone, and returns its results.
///
/// Every tensor and workspace gets a buffer of its own, which starts as NaNs and ends in guard bytes. Throws if a
/// kernel writes to those, or changes an input that is not among the results.
std::vector<HostTensor> run(Backend& backend, const Program& program);

}  // namespace lockstep::test
