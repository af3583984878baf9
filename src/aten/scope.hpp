#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "aten/integers/integers.hpp"
#include "aten/variables.hpp"
#include "lockstep/aten/translate.hpp"
#include "lockstep/ops/constant_folder.hpp"

namespace lockstep::aten {

/// What the graphs of one program share while they are translated.
struct Context {
  Graph& graph;
  FrontEnd& front_end;
  const TranslateOptions& options;
  Variables variables;
  Integers integers{graph};
  std::vector<std::string> warnings{};
  ops::ConstantFolder constants{};

  /// Each is given once.
  void warn(std::string sentence);
};

/// A number of Python's.
using Number = std::variant<bool, int64_t, double>;

double to_double(const Number& number);

/// A result that its op's row has left out.
struct LeftOut {
  const pt2::Node* node = nullptr;
  size_t result = 0;
};

/// The result of a node that was refused, or is dead. Reading one throws it, which skips the reader with no message.
struct Unknown {};

/// What a name stands for. The result of `item` is a `Variable`, though PyTorch calls it a number.
using Binding = std::variant<Unknown, Variable, Number, LeftOut>;

/// The names in one graph or subgraph.
class Scope {
 public:
  struct Options {
    bool grad_enabled = true;
    uint64_t first_number = 0;  ///< That of its first node.
  };

  Scope(Context& context, const pt2::Graph& program_graph, const Options& options)
      : context_(context), program_graph_(program_graph), options_(options) {}

  Context& context() const { return context_; }
  const pt2::Graph& program_graph() const { return program_graph_; }
  bool grad_enabled() const { return options_.grad_enabled; }
  uint64_t number_of(const pt2::Node& node) const;

  void bind(std::string_view name, Binding binding) { bindings_[name] = binding; }
  /// It does nothing for a result that has no name, such as None.
  void bind(const pt2::Argument& result, Binding binding);
  /// Of a name or a number.
  Binding lookup(const pt2::Argument& argument) const;
  /// As `lookup`, but it gives only a `Variable` or a `Number`.
  Binding known(const pt2::Argument& argument) const;
  Variable variable(const pt2::Argument& argument) const;
  Number number(const pt2::Argument& argument) const;

  const pt2::TensorMeta& meta(const pt2::Argument& tensor) const;
  Shape shape(const pt2::TensorMeta& meta) const { return sizes_at(meta.sizes, context_.options.batch); }

 private:
  Context& context_;
  const pt2::Graph& program_graph_;
  Options options_;
  std::map<std::string_view, Binding> bindings_;
};

/// That of a tensor or a symbol.
const std::string* name_of(const pt2::Argument& argument);

using Arguments = std::vector<const pt2::Argument*>;

/// With each list replaced by its items.
Arguments flattened(std::span<const pt2::Argument> arguments);
Arguments flattened_inputs(const pt2::Node& node);

}  // namespace lockstep::aten
