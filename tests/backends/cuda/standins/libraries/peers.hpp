#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace lockstep::standin {

using Message = std::vector<std::byte>;

/// Consecutive ranks of the MPI job, on a communicator of their own. A single rank needs no MPI. No call blocks,
/// but the constructor for a part of the job.
class Peers {
 public:
  Peers(int rank, int count);
  ~Peers();

  /// Sends one message to all. The next may be sent once `receive` has given everyone's.
  void send(Message mine);
  bool busy() const;
  /// Every rank's message, by rank, once all have come and all have this rank's.
  std::optional<std::vector<Message>> receive();
  /// For an orderly end. The destructor calls no MPI, since an abort may come from any thread.
  void leave();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::standin
