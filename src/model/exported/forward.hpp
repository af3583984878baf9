#pragma once

#include <map>
#include <optional>
#include <string>

#include "lockstep/aten/translate.hpp"
#include "model/exported/arguments.hpp"
#include "model/exported/module_state.hpp"

namespace lockstep::exported {

/// A module's `forward`, in `train()` or in `eval()`.
struct Forward {
  const pt2::Program* program = nullptr;
  aten::Mode mode = aten::Mode::as_exported;
  std::optional<size_t> prediction;  ///< Among the program's outputs.
};

/// All that it takes to build an exported module's graphs.
struct Module {
  ModuleNames names;
  ModuleState state;
  std::map<std::string, ForwardArgument> arguments;
  Forward training;
  Forward evaluation;
};

/// Its `GraphBuilder`.
ValueId add_forward(ModelBuilder& model, const Module& module);

}  // namespace lockstep::exported
