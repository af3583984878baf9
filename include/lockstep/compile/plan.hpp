#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/device/kernel.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// Where a tensor lies: in one of the caller's bound values, or in the plan's scratch memory.
struct Location {
  static constexpr size_t scratch = -1;

  size_t binding = scratch;  ///< An index into the `bound` list that was compiled.
  size_t offset = 0;         ///< In the scratch memory.

  bool operator==(const Location&) const = default;
};

struct Launch {
  Kernel kernel;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  Location workspace;
  // The rest serves messages and diagnosis.
  std::string kind;
  std::string function;  ///< Such as "mul" or "sum", where the kind stands for many.
  Origin origin;
  std::vector<Value> results;
  double flops = 0;
};

/// A graph made ready to run on one back end: kernels in order, with a place for every tensor.
struct Plan {
  std::vector<Launch> launches;
  size_t scratch_bytes = 0;
  /// So many of the first launches copy constants into other forms. No other launch writes over those copies.
  size_t prologue = 0;
};

/// Whether `next` may skip its prologue when it runs right after `before`, on the same constants and scratch memory.
bool shares_prologue(const Plan& before, const Plan& next);

/// The addresses for one launch. `bound` has one for each bound value; `scratch` holds `Plan::scratch_bytes`.
KernelArguments resolve(const Launch& launch, std::span<void* const> bound, std::byte* scratch);
/// The same, which allocates nothing if `into` has held as many.
void resolve(const Launch& launch, std::span<void* const> bound, std::byte* scratch, KernelArguments& into);

}  // namespace lockstep
