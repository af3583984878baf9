#pragma once

#include <set>
#include <string>

#include "lockstep/graph/graph.hpp"
#include "lockstep/pt2/program.hpp"

namespace lockstep::exported {

/// What messages call the parts of a module.
class ModuleNames {
 public:
  explicit ModuleNames(const pt2::Program& program);

  /// The innermost module that the node ran in, and its class. The model itself goes by the name of its class.
  Origin module_of(const pt2::Node& node) const;
  /// Whether that module calls others, so that its name says little about which op is meant.
  bool is_in_container(const pt2::Node& node) const;
  /// The layer that a tensor belongs to: the nearest module around it that runs.
  std::string layer_of(const std::string& tensor) const;

 private:
  std::string root_ = "model";
  std::set<std::string> running_;
  std::set<std::string> containers_;
};

/// "layer1.0.conv1" for "layer1.0.conv1.weight", and nothing for "scale".
std::string owner_of(const std::string& name);

/// "relu" for "torch.ops.aten.relu_.default".
std::string op_name(const pt2::Node& node);

}  // namespace lockstep::exported
