#pragma once

#include <string>

#include "lockstep/setup/environment.hpp"

namespace lockstep {

struct ShowSampleRequest {
  int64_t id = 0;  ///< From 0, in file order, as the guards name samples.
  bool fresh = false;
  bool json = false;
};

/// Collective: one sample of tokens as the trainer reads it, with the trained tokens marked for standard output.
std::string show_sample(const Environment& environment, const RunOptions& options, const ShowSampleRequest& request);

}  // namespace lockstep
