#include "model/exported/module_names.hpp"

#include "lockstep/aten/op_name.hpp"

namespace lockstep::exported {
namespace {

std::string last_part(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

}  // namespace

ModuleNames::ModuleNames(const pt2::Program& program) : containers_{""} {
  for (const pt2::Node& node : program.graph.nodes) {
    for (const pt2::ModuleCall& call : node.modules) {
      running_.insert(call.path);
      if (&call != &node.modules.back()) containers_.insert(call.path);
      if (call.path.empty() && !call.type.empty()) root_ = last_part(call.type);
    }
  }
}

Origin ModuleNames::module_of(const pt2::Node& node) const {
  if (node.modules.empty() || node.modules.back().path.empty()) return {.layer = root_, .type = root_};
  return {.layer = node.modules.back().path, .type = last_part(node.modules.back().type)};
}

bool ModuleNames::is_in_container(const pt2::Node& node) const {
  return node.modules.empty() || containers_.contains(node.modules.back().path);
}

std::string ModuleNames::layer_of(const std::string& tensor) const {
  std::string owner = owner_of(tensor);
  if (running_.contains(owner) && !owner.empty()) return owner;
  // Attention reads the weights of its `out_proj`, and never calls it.
  for (std::string outer = owner; !outer.empty(); outer = owner_of(outer)) {
    if (running_.contains(outer) && !containers_.contains(outer)) return outer;
  }
  return owner.empty() ? root_ : owner;
}

std::string owner_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

std::string op_name(const pt2::Node& node) {
  const aten::OpName op(node.target);
  return op.is_aten() ? op.out_of_place() : last_part(node.target);
}

}  // namespace lockstep::exported
