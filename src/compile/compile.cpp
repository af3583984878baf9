#include "lockstep/compile/compile.hpp"

#include <utility>

#include "compile/decomposition.hpp"
#include "compile/elementwise_fusion.hpp"
#include "compile/fusion.hpp"
#include "compile/lowering.hpp"
#include "compile/memory_plan.hpp"
#include "compile/recomputation.hpp"

namespace lockstep {

Plan compile(const Graph& graph, std::span<const ValueId> bound, Backend& backend, const CompileOptions& options) {
  Decomposed program = decompose(graph, bound, backend);
  if (options.fuse) program = recompute_cheap_results(std::move(program));
  const auto& [all, values] = program;
  const std::vector<FusedNode> nodes =
      options.fuse ? fuse_elementwise(fuse_epilogues(live_nodes(all, bound), values, bound, backend), values, bound)
                   : unfused(all);
  return place_in_memory(lower(nodes, values, bound, backend, options));
}

bool shares_prologue(const Plan& before, const Plan& next) {
  const auto are_alike = [](const Launch& a, const Launch& b) {
    return a.inputs == b.inputs && a.outputs == b.outputs && a.kernel.output_layout(0) == b.kernel.output_layout(0) &&
           a.kernel.output_precision(0) == b.kernel.output_precision(0);
  };
  return std::ranges::equal(std::span(before.launches).first(before.prologue),
                            std::span(next.launches).first(next.prologue), are_alike);
}

Plan compile_op(std::shared_ptr<const Op> op, const std::vector<TensorType>& inputs, Backend& backend) {
  Graph graph;
  std::vector<ValueId> bound;
  bound.reserve(inputs.size());
  for (const TensorType& type : inputs) bound.push_back(graph.add_input("", type));
  const std::vector<ValueId> outputs = graph.add_node(std::move(op), bound);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!graph.nodes().front().op->aliased_input(i)) bound.push_back(outputs[i]);
  }
  return compile(graph, bound, backend);
}

void resolve(const Launch& launch, std::span<void* const> bound, std::byte* scratch, KernelArguments& into) {
  const auto address = [&](const Location& location) -> void* {
    return location.binding == Location::scratch ? scratch + location.offset : bound[location.binding];
  };
  into.workspace = address(launch.workspace);
  into.inputs.clear();
  into.outputs.clear();
  for (const Location& input : launch.inputs) into.inputs.push_back(address(input));
  for (const Location& output : launch.outputs) into.outputs.push_back(address(output));
}

KernelArguments resolve(const Launch& launch, std::span<void* const> bound, std::byte* scratch) {
  KernelArguments arguments;
  resolve(launch, bound, scratch, arguments);
  return arguments;
}

}  // namespace lockstep
