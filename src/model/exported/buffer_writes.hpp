#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/pt2/program.hpp"

namespace lockstep::exported {

/// What one training pass does to a module's tensors, by their names.
struct BufferWrites {
  struct Norm {
    std::string running_var;
    std::vector<double> momenta;  ///< One for each call.
  };

  std::map<std::string, Norm> norms;  ///< By their `running_mean`.
  /// The others that it writes to, each with whether the new value depends on the batch.
  std::map<std::string, bool> written;
  std::vector<std::string> warnings;  ///< The translator's.
};

/// Translates the program once, and so refuses one with ops that are not supported.
BufferWrites find_buffer_writes(const pt2::Program& program);

}  // namespace lockstep::exported
