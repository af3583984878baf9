#include "model/exported/buffer_writes.hpp"

#include <algorithm>
#include <set>

#include "lockstep/aten/translate.hpp"

namespace lockstep::exported {
namespace {

bool has_symbol(const pt2::Argument& argument) {
  const auto* list = argument.as<pt2::Argument::List>();
  return list != nullptr ? std::ranges::any_of(*list, has_symbol) : argument.as<pt2::Argument::SymbolName>() != nullptr;
}

class WriteFinder final : public aten::FrontEnd {
 public:
  explicit WriteFinder(const pt2::Program& program) : program_(program) {}

  BufferWrites run() {
    const int64_t batch = std::max<int64_t>(program_.example_batch, 2);
    for (const pt2::Input& input : program_.inputs) {
      const pt2::TensorMeta& meta = program_.graph.meta(input.tensor);
      inputs_.push_back(
          graph_.add_input(input.name, {.shape = sizes_at(meta.sizes, batch), .dtype = graph_dtype(meta.dtype)}));
      if (input.kind == pt2::Input::Kind::user) from_batch_.insert(inputs_.back());
    }
    const ops::Tensor keys(graph_, graph_.add_input("keys", {.shape = {batch}, .dtype = DType::i64}));
    const ops::Tensor step_key(graph_, graph_.add_input("step_key", {.shape = {1}, .dtype = DType::i64}));
    from_batch_.insert(keys.id());

    const aten::Translation translation =
        aten::translate(program_, graph_, *this, {.batch = batch, .sample_keys = keys, .step_key = step_key});
    finish_node();
    for (const auto& [index, value] : translation.mutated) {
      const pt2::Input& input = program_.inputs[index];
      if (input.kind != pt2::Input::Kind::user) found_.written[input.name] = depends_on_batch(value.id());
    }
    found_.warnings = translation.warnings;
    return std::move(found_);
  }

  ops::Tensor input(size_t index) override { return {graph_, inputs_[index]}; }

  void enter(const pt2::Node& node) override {
    finish_node();
    reads_batch_size_ = std::ranges::any_of(node.inputs, has_symbol, &pt2::NamedArgument::argument);
  }

  void batch_statistics(const aten::BatchStatistics& statistics) override {
    BufferWrites::Norm& norm = found_.norms[program_.inputs[statistics.running_mean].name];
    norm.running_var = program_.inputs[statistics.running_var].name;
    norm.momenta.push_back(statistics.momentum);
  }

 private:
  // The batch size is a plain number in the graph, as in `self.seen += len(x)`.
  void finish_node() {
    for (; first_of_node_ < graph_.values().size(); ++first_of_node_) {
      if (reads_batch_size_) from_batch_.insert(first_of_node_);
    }
  }

  bool depends_on_batch(ValueId value) const {
    const auto is_from_batch = [&](ValueId one) { return from_batch_.contains(one); };
    return is_from_batch(value) ||
           std::ranges::any_of(live_nodes(graph_.nodes(), std::span(&value, 1)),
                               [&](const Node& node) { return std::ranges::any_of(node.inputs, is_from_batch); });
  }

  const pt2::Program& program_;
  Graph graph_;
  std::vector<ValueId> inputs_;
  std::set<ValueId> from_batch_;
  ValueId first_of_node_ = 0;
  bool reads_batch_size_ = false;
  BufferWrites found_;
};

}  // namespace

BufferWrites find_buffer_writes(const pt2::Program& program) { return WriteFinder(program).run(); }

}  // namespace lockstep::exported
