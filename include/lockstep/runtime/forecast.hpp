#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"

namespace lockstep {

struct MemoryPart {
  std::string name;  ///< "weights", "optimizer state"
  size_t bytes = 0;
};

struct BucketSummary {
  size_t bytes = 0;
  std::string first_tensor;
  std::string last_tensor;
  size_t tensors = 0;
};

/// Of training on samples of uneven length.
struct PaddingForecast {
  double fraction = 0;  ///< Of the tokens that are computed.
  int64_t sizes = 0;    ///< At which passes are compiled.
  PassSize largest;
};

/// What the rank that needs the most would hold at its peak.
struct Forecast {
  /// In the device's memory. On a host back end that is all that counts as resident, but for the program itself and
  /// the data files.
  std::vector<MemoryPart> memory;
  int host_ranks = 1;
  bool shards_optimizer = false;       ///< Among those.
  size_t budget = 0;                   ///< What each rank can have.
  bool fits = true;                    ///< Whether a run would be let start.
  int64_t micro_batch = 0;             ///< The most samples in one pass of training.
  std::vector<BucketSummary> buckets;  ///< In the order in which they are summed.
  std::vector<SlowPath> slow_paths;
  std::optional<PaddingForecast> padding;

  size_t total() const;
};

/// For `ranks` in all, of which `host_ranks` are on this host.
/// It compiles the model, but allocates none of its memory, and needs no other process.
/// If the parameters alone do not fit, nothing is compiled, and the activations and the input are left out.
Forecast forecast(const Model& model, const Workload& workload, int ranks, int host_ranks, Backend& backend);

}  // namespace lockstep
