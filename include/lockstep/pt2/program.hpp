#pragma once

// What `torch.export` makes of a module, as plain data. The names follow torch/_export/serde/schema.py.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lockstep/pt2/size.hpp"

namespace lockstep::pt2 {

/// PyTorch's dtypes. `other` stands for complex numbers, 8-bit floats and wide unsigned integers.
enum class ScalarType { u8, i8, i16, i32, i64, f16, bf16, f32, f64, boolean, other };

/// "torch.float32"
std::string_view name_of(ScalarType type);
bool is_floating(ScalarType type);
/// What a graph computes it in: f32, i32 or bool.
DType graph_dtype(ScalarType type);

struct TensorMeta {
  ScalarType dtype = ScalarType::f32;
  std::vector<Size> sizes;
  std::vector<Size> strides;  ///< One for each size. They count elements, as the offset does.
  Size storage_offset;
  bool requires_grad = false;  ///< Right only for parameters.
};

struct Graph;

/// A node's argument or result. A list of any kind is a `List`.
struct Argument {
  struct None {};
  struct TensorName {
    std::string name;
  };
  /// An int, a float or a bool that an earlier node computes, such as `sym_size`.
  struct SymbolName {
    std::string name;
  };
  /// A device, or the strided layout: nothing that changes a result.
  struct Placement {};
  enum class MemoryFormat { contiguous, channels_last, channels_last_3d, preserve };
  /// Such as a complex number, a sparse layout or a custom object.
  struct Unsupported {
    std::string what;
  };
  using List = std::vector<Argument>;
  using Subgraph = std::shared_ptr<const Graph>;

  std::variant<None, TensorName, SymbolName, bool, int64_t, double, std::string, List, ScalarType, MemoryFormat,
               Placement, Subgraph, Unsupported>
      value;

  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&value);
  }
};

struct NamedArgument {
  std::string name;  ///< Empty for the positional ones of a higher-order op.
  Argument argument;
};

/// One call of a module's `forward`.
struct ModuleCall {
  std::string key;   ///< Tells the calls of one module apart.
  std::string path;  ///< "layer1.0.conv1", or empty for the model itself.
  std::string type;  ///< "torch.nn.modules.conv.Conv2d"
};

/// One frame of Python's stack. All text from an archive has its control characters escaped.
struct SourceLine {
  std::string file;
  int64_t line = 0;
  std::string function;
  std::string code;  ///< May be empty.
};

struct Node {
  std::string target;                 ///< "torch.ops.aten.add_.Tensor", "_operator.mul", "torch.ops.higher_order.cond"
  std::vector<NamedArgument> inputs;  ///< Those that have their default may be missing.
  std::vector<Argument> outputs;
  std::vector<ModuleCall> modules;  ///< Outermost first. May be empty, as may the stack.
  std::vector<SourceLine> stack;
  std::string torch_function;  ///< What Python called, such as "builtin_function_or_method.relu".

  /// `in layer1.0.conv1 (Conv2d), at model.py:12: x = self.conv1(x)`, by the last line outside PyTorch itself. As much
  /// of that as is known.
  std::string where() const;
  /// Of that, `model.py:12`. May be empty.
  std::string source() const;
};

/// Names are local to a graph. The reader does not check that they are defined before they are used.
struct Graph {
  std::vector<Argument> inputs;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
  std::map<std::string, TensorMeta, std::less<>> tensors;

  /// Refuses a name that has none.
  const TensorMeta& meta(std::string_view tensor) const;
};

/// A tensor that the top graph takes.
struct Input {
  enum class Kind { user, parameter, buffer, constant };

  Kind kind = Kind::user;
  std::string tensor;  ///< Its name in the graph.
  /// Its name in the module. A user's input has that of `forward`'s argument, or within a dict its key, or within a
  /// list `name.0`.
  std::string name;
  bool persistent = true;  ///< Whether `state_dict` has it: false for constants and some buffers.
};

/// One leaf of what `forward` returns.
struct Output {
  /// Its key in a dict, a named tuple or a dataclass, or its position in a tuple. Nested ones are joined by dots, and a
  /// lone one is "0".
  std::string name;
  Argument value;
};

struct Program {
  Graph graph;
  std::vector<Input> inputs;  ///< In the graph's order. Every user's input has the batch as its first axis.
  std::vector<Output> outputs;
  std::string torch_version;
  int64_t example_batch = 0;  ///< The batch size with which it was exported.
  /// Conditions on the batch size that export assumed, such as from `if x.shape[0] > 4`. It refuses a size that breaks
  /// one.
  void check_batch(int64_t batch) const;

  struct Conditions;
  std::shared_ptr<const Conditions> conditions;
};

}  // namespace lockstep::pt2
