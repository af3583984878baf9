#include "compile/fusion.hpp"

#include <algorithm>

#include "lockstep/ops/bias.hpp"

namespace lockstep {
namespace {

using Chain = std::vector<ops::PointwiseFunction>;

bool is_pointwise(const Node& node) { return node.op != nullptr && node.op->kind() == ops::Pointwise::name; }
const Chain& chain_of(const Node& node) { return static_cast<const ops::Pointwise&>(*node.op).chain; }

// Makes `first` go on with the functions of `second`, which it appends to `chain`.
void append(Node& first, Chain& chain, const Node& second) {
  chain.insert(chain.end(), chain_of(second).begin(), chain_of(second).end());
  first.inputs.insert(first.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
  first.outputs.front() = second.outputs.front();
}

class Fusion {
 public:
  Fusion(std::span<const Node> nodes, std::span<const Value> values, std::span<const ValueId> bound,
         const Backend& backend)
      : values_(values),
        backend_(backend),
        nodes_(unfused(nodes)),
        readers_(values_.size()),
        producers_(values_.size()) {
    for (const ValueId value : bound) ++readers_[value];
    for (size_t index = 0; index < nodes_.size(); ++index) {
      for (const ValueId input : nodes_[index].inputs) ++readers_[input];
      for (const ValueId output : nodes_[index].outputs) producers_[output] = index;
    }
  }

  std::vector<FusedNode> run() && {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      FusedNode& node = nodes_[index];
      if (writes_in_place(node)) movable_from_ = index + 1;
      if (node.op->kind() == ops::BiasGradient::name) become_row_sums(node);
      if (is_pointwise(node) && !become_epilogue(node)) join_feeder(node);
    }
    std::erase_if(nodes_, [](const Node& node) { return node.op == nullptr; });
    return std::move(nodes_);
  }

 private:
  /// The node whose first output the value is, if just one node reads it, and the two may be joined.
  FusedNode* sole_feeder(ValueId value) {
    if (!producers_[value] || *producers_[value] < movable_from_ || readers_[value] > 1) return nullptr;
    FusedNode& feeder = nodes_[*producers_[value]];
    return feeder.outputs.front() == value && !feeder.op->aliased_input(0) ? &feeder : nullptr;
  }

  // The feeder stays where it is, since its further outputs may be needed, so the operands must be ready by then.
  bool become_epilogue(FusedNode& node) {
    Node last = node;
    const auto producer = [&](ValueId value) { return producers_[value]; };
    if (chain_of(last).front() == ops::PointwiseFunction::add && producer(last.inputs[1]) > producer(last.inputs[0])) {
      std::swap(last.inputs[0], last.inputs[1]);
    }
    FusedNode* feeder = sole_feeder(last.inputs.front());
    const auto is_ready = [&](ValueId operand) { return producer(operand) < producer(last.inputs.front()); };
    if (feeder == nullptr || is_pointwise(*feeder) ||
        !std::ranges::all_of(std::span(last.inputs).subspan(1), is_ready)) {
      return false;
    }
    FusedNode fused = *feeder;
    append(fused, fused.epilogue, last);
    if (fused.epilogue.size() > ops::Pointwise::max_chain ||
        !backend_.takes_epilogue(request_for(fused, values_, backend_))) {
      return false;
    }
    *feeder = std::move(fused);
    producers_[last.outputs.front()] = producer(last.inputs.front());
    node.op = nullptr;
    return true;
  }

  // The summed value keeps this reader in its count, so no further function can come between it and its sums.
  void become_row_sums(FusedNode& node) {
    const ValueId summed = node.inputs.front();
    const bool is_of_rows =
        static_cast<const ops::BiasGradient&>(*node.op).axis + 1 == values_[summed].type.shape.size();
    if (!is_of_rows || !producers_[summed]) return;
    FusedNode& feeder = nodes_[*producers_[summed]];
    if (feeder.outputs.front() != summed || feeder.sums_rows || feeder.op->is_view() ||
        !backend_.sums_rows(request_for(feeder, values_, backend_))) {
      return;
    }
    feeder.sums_rows = true;
    feeder.outputs.push_back(node.outputs.front());
    producers_[node.outputs.front()] = producers_[summed];
    node.op = nullptr;
  }

  void join_feeder(FusedNode& node) {
    FusedNode* feeder = sole_feeder(node.inputs.front());
    if (feeder == nullptr || !is_pointwise(*feeder)) return;
    Chain chain = chain_of(*feeder);
    if (chain.size() + chain_of(node).size() > ops::Pointwise::max_chain) return;
    append(*feeder, chain, node);
    node.inputs = feeder->inputs;
    node.op = std::make_shared<ops::Pointwise>(std::move(chain));
    feeder->op = nullptr;
  }

  std::span<const Value> values_;
  const Backend& backend_;
  std::vector<FusedNode> nodes_;
  std::vector<int> readers_;
  std::vector<std::optional<size_t>> producers_;  ///< None for an input, which so counts as earlier than all others.
  size_t movable_from_ = 0;
};

}  // namespace

KernelRequest request_for(const FusedNode& node, std::span<const Value> values, const Backend& backend) {
  KernelRequest request{
      .op = node.op.get(), .precision = backend.precision(), .epilogue = node.epilogue, .sums_rows = node.sums_rows};
  for (const ValueId input : node.inputs) request.inputs.push_back(values[input].type);
  for (const ValueId output : node.outputs) request.outputs.push_back(values[output].type);
  return request;
}

std::vector<FusedNode> unfused(std::span<const Node> nodes) {
  std::vector<FusedNode> list;
  list.reserve(nodes.size());
  for (const Node& node : nodes) list.push_back({node, {}});
  return list;
}

bool writes_in_place(const Node& node) {
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    if (node.op->aliased_input(output) && !node.op->is_view()) return true;
  }
  return false;
}

std::vector<FusedNode> fuse_epilogues(std::span<const Node> nodes, std::span<const Value> values,
                                      std::span<const ValueId> bound, const Backend& backend) {
  return Fusion(nodes, values, bound, backend).run();
}

}  // namespace lockstep
