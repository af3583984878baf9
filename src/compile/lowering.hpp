#pragma once

#include <span>
#include <vector>

#include "compile/fusion.hpp"
#include "lockstep/compile/compile.hpp"

namespace lockstep {

/// An index into `Lowered::regions`.
using RegionId = size_t;

/// The memory of a value and its views, or of a workspace.
struct Region {
  size_t bytes = 0;
  size_t binding = Location::scratch;
};

/// A launch that knows its regions, but not yet where they lie.
struct Draft {
  Launch launch;
  std::vector<RegionId> inputs;
  std::vector<RegionId> outputs;
  RegionId workspace = 0;
};

struct Lowered {
  std::vector<Draft> drafts;
  std::vector<Region> regions;
  size_t prologue = 0;  ///< As a plan's.
};

/// Prepares a kernel for each node, with a reorder wherever a kernel or the caller wants another layout or precision.
Lowered lower(std::span<const FusedNode> nodes, std::span<const Value> values, std::span<const ValueId> bound,
              Backend& backend, const CompileOptions& options);

}  // namespace lockstep
