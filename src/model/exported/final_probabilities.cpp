#include <set>
#include <string>

#include "lockstep/model/exported.hpp"
#include "model/exported/module_names.hpp"
#include "model/exported/outputs.hpp"

namespace lockstep {

std::optional<std::string> final_probabilities(const ExportedOptions& options) {
  static const std::set<std::string> keeping_values{"view",       "reshape", "squeeze",   "unsqueeze",
                                                    "flatten",    "permute", "transpose", "to",
                                                    "contiguous", "select",  "slice",     "clone"};
  const pt2::Program& program = options.archive->program();
  const std::optional<size_t> prediction = exported::pick_prediction(program, options.output);
  if (!prediction) return std::nullopt;
  const auto* wanted = program.outputs[*prediction].value.as<pt2::Argument::TensorName>();
  for (auto node = program.graph.nodes.rbegin(); node != program.graph.nodes.rend() && wanted != nullptr; ++node) {
    const auto* result = node->outputs.empty() ? nullptr : node->outputs.front().as<pt2::Argument::TensorName>();
    if (result == nullptr || result->name != wanted->name) continue;
    const std::string op = exported::op_name(*node);
    if (op == "sigmoid" || op == "softmax") return op + " " + node->where();
    if (!keeping_values.contains(op) || node->inputs.empty()) break;
    wanted = node->inputs.front().argument.as<pt2::Argument::TensorName>();
  }
  return std::nullopt;
}

}  // namespace lockstep
