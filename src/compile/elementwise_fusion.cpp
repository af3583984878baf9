#include "compile/elementwise_fusion.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <tuple>

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep {
namespace {

bool is_elementwise(const Node& node) { return node.op->kind() == ops::Elementwise::name; }
const ops::Elementwise& elementwise_of(const Node& node) { return static_cast<const ops::Elementwise&>(*node.op); }

bool computes_nothing(const Node& node) {
  return std::ranges::all_of(elementwise_of(node).program.instructions,
                             [](const ops::Instruction& instruction) { return ops::arity(instruction.op) == 0; });
}

/// Writes one program for several `Elementwise` nodes, with only what its outputs need, and nothing twice.
class ProgramJoiner {
 public:
  /// Each of `parts` comes after those that it reads, and the last has the joined node's shape.
  ProgramJoiner(std::span<const Node> parts, std::span<const ValueId> outputs) : parts_(parts) {
    node_.outputs.assign(outputs.begin(), outputs.end());
    node_.origin = parts.back().origin;
    for (const ValueId output : outputs) program_.outputs.push_back(add_value(output, {}));
  }

  /// None if it is past a program's limits.
  std::optional<Node> node() && {
    if (node_.inputs.size() > ops::ScalarProgram::max_inputs ||
        program_.outputs.size() > ops::ScalarProgram::max_outputs ||
        program_.instructions.size() > ops::ScalarProgram::max_instructions) {
      return std::nullopt;
    }
    node_.op = std::make_shared<ops::Elementwise>(std::move(program_), elementwise_of(parts_.back()).shape);
    return std::move(node_);
  }

 private:
  uint8_t add_value(ValueId value, DType dtype) {
    for (const Node& part : parts_) {
      const auto output = std::ranges::find(part.outputs, value);
      if (output == part.outputs.end()) continue;
      return add_instruction(part, elementwise_of(part).program.outputs[output - part.outputs.begin()]);
    }
    const auto input = std::ranges::find(node_.inputs, value) - node_.inputs.begin();
    if (input == std::ssize(node_.inputs)) node_.inputs.push_back(value);
    return add_once({ops::ScalarOp::input, dtype, {static_cast<uint8_t>(input)}});
  }

  uint8_t add_instruction(const Node& part, uint8_t index) {
    if (const auto found = added_.find({&part, index}); found != added_.end()) return found->second;
    ops::Instruction instruction = elementwise_of(part).program.instructions[index];
    if (instruction.op == ops::ScalarOp::input)
      return add_value(part.inputs[instruction.operands[0]], instruction.dtype);
    for (uint8_t& operand : std::span(instruction.operands).first(ops::arity(instruction.op))) {
      operand = add_instruction(part, operand);
    }
    return added_[{&part, index}] = add_once(instruction);
  }

  uint8_t add_once(const ops::Instruction& instruction) {
    const auto bits = [](const ops::Instruction& of) {
      return std::tuple(of.op, of.dtype, of.operands, std::bit_cast<uint64_t>(of.immediate));
    };
    std::vector<ops::Instruction>& all = program_.instructions;
    const auto index = std::ranges::find(all, bits(instruction), bits) - all.begin();
    if (index == std::ssize(all)) all.push_back(instruction);
    return static_cast<uint8_t>(index);
  }

  std::span<const Node> parts_;
  std::map<std::pair<const Node*, uint8_t>, uint8_t> added_;
  ops::ScalarProgram program_;
  Node node_;
};

/// The node as an `Elementwise`, if it is one, or a `Pointwise` whose functions are exact.
std::optional<Node> as_elementwise(const FusedNode& node, std::span<const Value> values) {
  if (node.op == nullptr || !node.epilogue.empty() || node.sums_rows) return std::nullopt;
  if (is_elementwise(node)) return node;
  const auto is_exact = [](ops::PointwiseFunction function) {
    using enum ops::PointwiseFunction;
    return function == add || function == relu || function == relu_gradient;
  };
  if (node.op->kind() != ops::Pointwise::name || values[node.outputs.front()].type.shape.size() > ops::max_rank ||
      !std::ranges::all_of(static_cast<const ops::Pointwise&>(*node.op).chain, is_exact)) {
    return std::nullopt;
  }
  Graph body;
  std::vector<ValueId> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(body.add_input("", values[input].type));
  const std::vector<ValueId> outputs = node.op->decompose(body, inputs);
  std::optional<Node> joined = ProgramJoiner(body.nodes(), outputs).node();
  if (!joined) return std::nullopt;
  for (ValueId& input : joined->inputs) input = node.inputs[input];
  return Node{.op = joined->op, .inputs = joined->inputs, .outputs = node.outputs, .origin = node.origin};
}

class ElementwiseFusion {
 public:
  ElementwiseFusion(std::vector<FusedNode> nodes, std::span<const Value> values, std::span<const ValueId> bound)
      : values_(values), nodes_(std::move(nodes)), producers_(values.size()), readers_(values.size()) {
    for (size_t index = 0; index < nodes_.size(); ++index) enter(index);
    // The caller reads after all nodes.
    for (const ValueId value : bound) readers_[value].insert(nodes_.size());
  }

  std::vector<FusedNode> run() && {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (writes_in_place(nodes_[index])) movable_from_ = index + 1;
      while (absorb_a_feeder(index)) {
      }
    }
    std::erase_if(nodes_, [](const Node& node) { return node.op == nullptr; });
    return std::move(nodes_);
  }

 private:
  void enter(size_t index) {
    for (const ValueId input : nodes_[index].inputs) readers_[input].insert(index);
    for (const ValueId output : nodes_[index].outputs) producers_[output] = index;
  }

  void remove(size_t index) {
    for (const ValueId input : nodes_[index].inputs) readers_[input].erase(index);
    nodes_[index] = {};
  }

  bool absorb_a_feeder(size_t index) {
    const std::optional<Node> reader = as_elementwise(nodes_[index], values_);
    if (!reader) return false;
    // The latest first, since it may stand between an earlier one and this node.
    std::set<size_t, std::greater<>> feeders;
    for (const ValueId input : reader->inputs) {
      const std::optional<size_t> producer = producers_[input];
      if (producer && *producer >= movable_from_) feeders.insert(*producer);
    }
    return std::ranges::any_of(feeders, [&](size_t feeder) { return absorb(feeder, index, *reader); });
  }

  bool absorb(size_t from, size_t into, const Node& reader) {
    if (!is_elementwise(nodes_[from]) && !is_elementwise(nodes_[into])) return false;
    const std::optional<Node> feeder = as_elementwise(nodes_[from], values_);
    if (!feeder) return false;
    const bool is_copied = computes_nothing(*feeder);
    if (!is_copied && elementwise_of(*feeder).shape != elementwise_of(reader).shape) return false;

    std::vector<ValueId> outputs = reader.outputs;
    bool is_read_elsewhere = false;
    for (const ValueId output : feeder->outputs) {
      const std::set<size_t>& readers = readers_[output];
      if (readers.size() == readers.count(into)) continue;
      is_read_elsewhere = true;
      if (is_copied) continue;
      if (*readers.begin() < into) return false;
      outputs.push_back(output);
    }
    const std::array parts{*feeder, reader};
    std::optional<Node> joined = ProgramJoiner(parts, outputs).node();
    if (!joined) return false;
    if (!is_copied || !is_read_elsewhere) remove(from);
    remove(into);
    nodes_[into] = {std::move(*joined), {}};
    enter(into);
    return true;
  }

  std::span<const Value> values_;
  std::vector<FusedNode> nodes_;
  std::vector<std::optional<size_t>> producers_;
  std::vector<std::set<size_t>> readers_;
  size_t movable_from_ = 0;  ///< An earlier node would pass one that may overwrite what it reads.
};

}  // namespace

std::vector<FusedNode> fuse_elementwise(std::vector<FusedNode> nodes, std::span<const Value> values,
                                        std::span<const ValueId> bound) {
  return ElementwiseFusion(std::move(nodes), values, bound).run();
}

}  // namespace lockstep
