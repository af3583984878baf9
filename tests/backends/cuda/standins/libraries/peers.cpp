#include "libraries/peers.hpp"

#include <mpi.h>

#include <numeric>
#include <tuple>
#include <utility>

#include "gpu/fault.hpp"

namespace lockstep::standin {
namespace {

void check(int status) {
  if (status != MPI_SUCCESS) fault("MPI failed under NCCL");
}

// MPI has only a blocking call for this.
MPI_Comm join_some(int first, int count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Comm joined = MPI_COMM_NULL;
  check(MPI_Comm_group(MPI_COMM_WORLD, &all));
  check(MPI_Group_incl(all, count, ranks.data(), &some));
  check(MPI_Comm_create_group(MPI_COMM_WORLD, some, 0, &joined));
  check(MPI_Group_free(&some));
  check(MPI_Group_free(&all));
  return joined;
}

}  // namespace

struct Peers::State {
  void post_sends() {
    const Message& mine = messages[rank];
    for (int peer = 0; peer < count; ++peer) {
      if (peer == rank) continue;
      check(MPI_Isend(mine.data(), static_cast<int>(mine.size()), MPI_BYTE, peer, 0, group, &requests.emplace_back()));
      unheard.push_back(peer);
    }
  }

  /// A message's size is not assumed, so that ranks that disagree can be told so.
  bool post_receive(int peer) {
    int arrived = 0;
    int bytes = 0;
    MPI_Status status;
    check(MPI_Iprobe(peer, 0, group, &arrived, &status));
    if (arrived == 0) return false;
    check(MPI_Get_count(&status, MPI_BYTE, &bytes));
    messages[peer].resize(bytes);
    check(MPI_Irecv(messages[peer].data(), bytes, MPI_BYTE, peer, 0, group, &requests.emplace_back()));
    return true;
  }

  bool requests_done() {
    int done = 1;
    if (!requests.empty()) {
      check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE));
    }
    if (done != 0) requests.clear();
    return done != 0;
  }

  int rank = 0;
  int count = 0;
  MPI_Comm group = MPI_COMM_NULL;
  std::vector<Message> messages;  ///< Empty between exchanges.
  bool sent = false;
  std::vector<int> unheard;
  std::vector<MPI_Request> requests;
};

Peers::Peers(int rank, int count) : state_(std::make_unique<State>(State{.rank = rank, .count = count})) {
  if (count == 1) return;
  int mpi_rank = 0;
  int mpi_count = 0;
  check(MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank));
  check(MPI_Comm_size(MPI_COMM_WORLD, &mpi_count));
  const int first = mpi_rank - rank;
  require_modelled(first >= 0 && first + count <= mpi_count, "a communicator whose ranks are not consecutive in MPI");
  if (count == mpi_count) {
    check(MPI_Comm_idup(MPI_COMM_WORLD, &state_->group, &state_->requests.emplace_back()));
  } else {
    state_->group = join_some(first, count);
  }
}

Peers::~Peers() {
  // MPI may still write to the messages of an exchange that was cut short.
  if (busy()) std::ignore = state_.release();
}

void Peers::send(Message mine) {
  state_->messages.resize(state_->count);
  state_->messages[state_->rank] = std::move(mine);
  state_->sent = false;
}

bool Peers::busy() const { return !state_->messages.empty(); }

std::optional<std::vector<Message>> Peers::receive() {
  if (!state_->sent) {
    if (!state_->requests_done()) return std::nullopt;  // The communicator is still being made.
    state_->post_sends();
    state_->sent = true;
  }
  std::erase_if(state_->unheard, [&](int peer) { return state_->post_receive(peer); });
  if (!state_->unheard.empty() || !state_->requests_done()) return std::nullopt;
  return std::exchange(state_->messages, {});
}

void Peers::leave() {
  if (state_->count > 1) check(MPI_Comm_free(&state_->group));
}

}  // namespace lockstep::standin
