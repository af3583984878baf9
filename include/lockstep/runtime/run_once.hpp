#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/core/host_tensor.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// One of a graph's inputs. Its values are asked for as they are sent, so the host never holds them all.
struct GraphInput {
  ValueId value = 0;
  std::function<HostTensor()> read;
};

/// Is handed each result in turn, with its index.
using ResultReader = std::function<void(size_t index, const HostTensor& result)>;

/// Compiles a graph and runs it on this rank alone, in memory of its own. No result may be an input.
/// Returns false, and runs nothing, if it does not fit in memory.
bool run_once(World& world, Device& device, const Graph& graph, std::span<const GraphInput> inputs,
              std::span<const ValueId> results, const ResultReader& read);

}  // namespace lockstep
