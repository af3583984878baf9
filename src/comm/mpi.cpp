#include "comm/mpi.hpp"

#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <vector>

#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/system/clock.hpp"

namespace lockstep {
namespace {

void check(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
  int length = 0;
  MPI_Error_string(status, cause.data(), &length);
  fail(ExitCode::rank_lost, "{} failed: {}", call, cause.data());
}

std::mutex moving_mutex;

int count_of(std::span<const std::byte> bytes) { return static_cast<int>(bytes.size()); }

}  // namespace

int open_mpi_major_version() { return OMPI_MAJOR_VERSION; }

std::string linked_open_mpi_version() {
  // One of the few calls that may come before MPI_Init. It gives "Open MPI v4.1.4, package: ...".
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const size_t start = std::min(text.find_first_of("0123456789"), text.size());
  return text.substr(start, text.find_first_not_of("0123456789.", start) - start);
}

MpiSession::MpiSession() {
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init");
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  if (provided < MPI_THREAD_MULTIPLE) refuse("this MPI lacks MPI_THREAD_MULTIPLE\n  Use Open MPI 4.1 or later.");
}

// The run is over, so a failure here has nothing left to spoil.
MpiSession::~MpiSession() { MPI_Finalize(); }

std::jthread keep_mpi_moving(const std::atomic<bool>& peers_lost) {
  return std::jthread([&peers_lost](const std::stop_token& token) {
    constexpr std::chrono::milliseconds interval{10};
    std::condition_variable_any never;
    std::unique_lock lock(moving_mutex);
    while (!never.wait_for(lock, token, interval, [&] { return peers_lost || token.stop_requested(); })) {
      int has_come = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &has_come, MPI_STATUS_IGNORE);
    }
  });
}

// As a setting, it would also hide why a job does not start, and MPI_T cannot write it.
void set_mpi_quiet(bool quiet) {
  if (void* setting = ::dlsym(RTLD_DEFAULT, "orte_execute_quiet")) *static_cast<bool*>(setting) = quiet;
}

struct MpiGroup::Handles {
  MPI_Comm communicator = MPI_COMM_WORLD;
  std::vector<MPI_Request> requests;

  MPI_Request* new_request() { return &requests.emplace_back(MPI_REQUEST_NULL); }
};

MpiGroup::MpiGroup() : MpiGroup(std::make_unique<Handles>()) {}

MpiGroup::MpiGroup(std::unique_ptr<Handles> handles) : handles_(std::move(handles)) {
  check(MPI_Comm_rank(handles_->communicator, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(handles_->communicator, &size_), "MPI_Comm_size");
}

MpiGroup::MpiGroup(MpiGroup&&) noexcept = default;

MpiGroup::~MpiGroup() {
  if (handles_ && handles_->communicator != MPI_COMM_WORLD) MPI_Comm_free(&handles_->communicator);
}

MpiGroup MpiGroup::split(int label) const {
  auto handles = std::make_unique<Handles>();
  check(MPI_Comm_split(handles_->communicator, label, rank_, &handles->communicator), "MPI_Comm_split");
  return MpiGroup(std::move(handles));
}

void MpiGroup::broadcast(std::span<std::byte> bytes) const {
  check_peers();
  check(MPI_Ibcast(bytes.data(), count_of(bytes), MPI_BYTE, 0, handles_->communicator, handles_->new_request()),
        "MPI_Ibcast");
  finish_requests();
}

void MpiGroup::all_gather(std::span<const std::byte> mine, std::span<const int> sizes, std::span<std::byte> all) const {
  check_peers();
  std::vector<int> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
  check(MPI_Iallgatherv(mine.data(), count_of(mine), MPI_BYTE, all.data(), sizes.data(), offsets.data(), MPI_BYTE,
                        handles_->communicator, handles_->new_request()),
        "MPI_Iallgatherv");
  finish_requests();
}

void MpiGroup::trade(std::span<const Parcel> outgoing, std::span<const Parcel> incoming) const {
  check_peers();
  for (const auto& [peer, bytes] : incoming) {
    check(MPI_Irecv(bytes.data(), count_of(bytes), MPI_BYTE, peer, 0, handles_->communicator, handles_->new_request()),
          "MPI_Irecv");
  }
  for (const auto& [peer, bytes] : outgoing) {
    check(MPI_Isend(bytes.data(), count_of(bytes), MPI_BYTE, peer, 0, handles_->communicator, handles_->new_request()),
          "MPI_Isend");
  }
  finish_requests();
}

void MpiGroup::finish_requests() const {
  std::vector<MPI_Request>& requests = handles_->requests;
  // Each look moves MPI's work on by one stage only, so a pause comes after several.
  constexpr int looks_between_pauses = 8;
  const Stopwatch waited;
  for (int looks = 1, done = 0;; ++looks) {
    check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE), "MPI_Testall");
    if (done != 0) break;
    check_peers();
    // A pause in proportion to the wait so far makes no wait more than an eighth longer.
    if (looks % looks_between_pauses == 0 && waited.seconds() > spin_s_) {
      sleep_seconds(std::min(waited.seconds() / 8, 0.002));
    }
  }
  requests.clear();
}

// Open requests are left as they are: MPI cannot cancel a collective, and moves them on only when it is called.
void MpiGroup::check_peers() const {
  if (peers_lost_ == nullptr || !*peers_lost_) return;
  const std::scoped_lock lock(moving_mutex);  // A last probe must not write to their buffers once those are freed.
  throw PeerLost();
}

}  // namespace lockstep
