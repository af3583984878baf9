#pragma once

#include <string>

#include "lockstep/comm/world.hpp"

namespace lockstep {

/// This process's place in a job, as its launcher's environment variables tell before MPI has started.
struct LauncherEnvironment {
  int rank = 0;
  int size = 1;
  std::string size_variable;  ///< The one that gave `size`.
  /// Whether the launcher speaks a protocol by which MPI can meet the other ranks.
  bool offers_mpi = false;
};

LauncherEnvironment read_launcher_environment();

/// For a launcher that has started several ranks, when MPI has only one.
[[noreturn]] void refuse_foreign_launcher(const LauncherEnvironment& launched);

/// This process, for `members_from` on any rank.
std::string introduce_self();
std::vector<Member> members_from(const std::vector<std::string>& introductions);

}  // namespace lockstep
