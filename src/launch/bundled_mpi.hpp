#pragma once

// The wheel carries its own Open MPI 4, in mpi/ beside the executable's folder. Open MPI knows only the paths that it
// was built for, so each of its processes must be told where it lies now.

#include <filesystem>
#include <optional>

#include "launch/layout.hpp"
#include "launch/process.hpp"

namespace lockstep {

class BundledMpi {
 public:
  /// None unless this executable came in the wheel.
  static std::optional<BundledMpi> find();

  std::string mpirun() const { return folder_ / "bin/mpirun"; }

  /// The variables that say where it lies. They must replace those of any other Open MPI.
  Variables location() const;

  /// What its mpirun needs besides, to start this job. Refuses a folder that Open MPI cannot work from.
  Variables settings_for(const JobLayout& layout) const;

 private:
  explicit BundledMpi(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
};

}  // namespace lockstep
