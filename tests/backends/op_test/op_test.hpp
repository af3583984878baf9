#pragma once

// The one test that every back end's kernels go through. It needs no test framework, so that a program on a machine
// with a GPU can run it too.

#include <memory>
#include <string>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/device/backend.hpp"

namespace lockstep::test {

/// One row of the table.
struct OpCase {
  std::string name;  ///< Starts with the op's.
  std::shared_ptr<const Op> op;
  std::vector<HostTensor> inputs;
  /// A float may differ from the reference's r by this times 1 + |r|.
  double tolerance = 0;
  /// The gradients by this many of the first inputs are checked against finite differences.
  size_t differentiable = 0;
};

std::vector<OpCase> op_cases();
/// For a back end that allows bf16: the ops of models, with inputs that bf16 holds exactly and a tolerance for results
/// that it does not.
std::vector<OpCase> bf16_op_cases();

/// Runs the case's op alone, and returns its outputs.
std::vector<HostTensor> outputs_of(Backend& backend, const OpCase& op_case);

struct CheckOptions {
  /// Matrix products and convolutions may round their factors to 11 bits.
  bool tf32 = false;
};

/// Compares the op with the reference back end: with inputs as they are, in memory that it may overwrite, in
/// channels-last, and in bf16 if the back end allows it; with each fusion that it takes; and accumulating. Checks that
/// a second run gives the same bits, and the gradient against finite differences. Returns a line for each fault, or for
/// an exception.
std::vector<std::string> faults_of(Backend& backend, const OpCase& op_case, const CheckOptions& options = {});

}  // namespace lockstep::test
