#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lockstep/model/options.hpp"
#include "lockstep/pt2/archive.hpp"
#include "model/exported/buffer_writes.hpp"
#include "model/exported/module_names.hpp"

namespace lockstep::exported {

/// A module's parameters, buffers and constants.
struct ModuleState {
  /// Those of the `state_dict`, in its order, and then the counts that only lockstep keeps.
  std::vector<Parameter> tensors;
  std::map<std::string, size_t> index_of;  ///< By each of their names.
  std::vector<StateEntry> state_dict;
  std::map<std::string, HostTensor> constants;  ///< All others, which never change, and those that are built in.
};

/// `programs` are the archive's own, and then any that shares its tensors. Refuses writes that cannot be followed, and
/// tensors that share only some of their memory.
ModuleState read_module_state(const pt2::Archive& archive, std::span<const pt2::Program* const> programs,
                              const BufferWrites& writes, const ModuleNames& names);

/// The archive's values of one of `ModuleState::tensors`, in its stored form.
HostTensor value_in(const pt2::Archive& archive, const Parameter& tensor);

}  // namespace lockstep::exported
