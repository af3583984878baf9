#pragma once

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/data/inheritance.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Finds the rows and columns of the first weights by the names of the classes, the nodes and a table's inputs.
class NamedRows {
 public:
  /// Refuses a model that cannot follow the names.
  NamedRows(const RunSetup& setup, const ModelFiles& files);

  /// By the tensors' names.
  const std::map<std::string, Places>& places() const { return places_; }
  /// What became of the names, as further lines for `describe`. Refuses a loaded tensor that could not follow them.
  std::string account(const InitReport& report) const;

 private:
  void place_classes(const Encoding& before, bool is_own);
  void place_nodes(const NameMatch& nodes);
  void place_inputs(const NameMatch& inputs);
  void note(const std::string& tensor, std::string_view noun, const NameMatch& match, std::string_view start);

  const RunSetup& setup_;
  std::map<std::string, Places> places_;
  /// Each counts only if its tensor was loaded, since a layer under a new name starts fresh.
  std::vector<std::pair<std::string, std::string>> notes_;
  std::vector<std::pair<std::string, std::string>> refusals_;
};

}  // namespace lockstep
