#pragma once

#include <nccl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "gpu/gpu.hpp"
#include "libraries/peers.hpp"

namespace lockstep::standin {

struct Communicator {
  static constexpr const char* kind = "NCCL communicator";

  /// Leaves a call unfinished, for ncclCommGetAsyncError to try again and again from its second time on.
  ncclResult_t go_on_later(std::function<ncclResult_t(Gpu&)> rest);
  /// Refuses a call unless all before it have succeeded.
  ncclResult_t require_ready() const;
  /// Puts a call's work on its stream, now or in NCCL's own time.
  ncclResult_t launch(Gpu& gpu, cudaStream_t stream, const Work& work);
  /// Counts a collective or a send that starts to run, and says whether the settings let it end.
  bool start_work(const Settings& settings);
  bool is_in_a_graph() const { return graph_token.use_count() > 1; }

  int rank = 0;
  int ranks = 0;
  std::optional<Peers> peers;
  ncclResult_t state = ncclSuccess;
  std::function<ncclResult_t(Gpu&)> unfinished_call;
  bool asked = false;  ///< About the unfinished call.
  bool has_launched = false;
  bool finalised = false;
  bool aborted = false;
  uint64_t calls = 0;
  uint64_t works_started = 0;
  std::shared_ptr<void> graph_token = std::make_shared<bool>();  ///< Each captured collective holds a copy.
};

/// Launches a collective now or, between ncclGroupStart and ncclGroupEnd, with the rest of the group at its end.
ncclResult_t launch_or_add_to_group(Gpu& gpu, ncclComm_t handle, cudaStream_t stream, const Work& work);

}  // namespace lockstep::standin
