#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "comm/scoreboard.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/system/shared_memory.hpp"

namespace lockstep {

/// The ranks of one host, which talk through shared memory alone. So they still can when MPI has lost a host.
class HostGroup {
 public:
  /// Collective, over the whole job. None, on any rank, if some host's ranks cannot share memory.
  static std::optional<HostGroup> form(World& world, double spin_s);

  /// Every member's text, of any length.
  std::vector<std::string> all_gather(std::string_view mine);
  /// Whether any member passes true. It does not allocate.
  bool any(bool mine);

 private:
  struct Slot;
  HostGroup(SharedMemory memory, const World& world, double spin_s);
  /// Shows the others as much of `text` as fits a slot, and returns once all have shown theirs.
  std::span<const Slot> show(std::string_view text);

  SharedMemory memory_;
  int index_;
  size_t size_;
  double spin_s_;
  Scoreboard scoreboard_;
};

}  // namespace lockstep
