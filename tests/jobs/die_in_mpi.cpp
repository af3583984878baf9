// Preloaded into a job's ranks, this kills one of them at a chosen message, so that a test can lose it at any point.
//
// LOCKSTEP_TEST_VICTIM is its rank. LOCKSTEP_TEST_MOMENTS is a file of numbers, of which each start uses up the first:
// the rank dies before that many messages, counted from its first gradient.

#include <mpi.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string_view>
#include <vector>

namespace {

// 0 for never.
int take_moment() {
  const char* victim = std::getenv("LOCKSTEP_TEST_VICTIM");
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const char* path = std::getenv("LOCKSTEP_TEST_MOMENTS");
  if (victim == nullptr || rank == nullptr || path == nullptr || std::string_view(victim) != rank) return 0;
  std::ifstream all(path);
  int first = 0;
  all >> first;
  const std::vector<int> later(std::istream_iterator<int>(all), {});
  std::ofstream rest(path);
  for (const int moment : later) rest << moment << '\n';
  return first;
}

std::atomic<int> messages = 0;

void count_message() {
  static const int moment = take_moment();
  if (++messages == moment) (void)std::raise(SIGKILL);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): MPI names them.
extern "C" int MPI_Isend(const void* values, int count, MPI_Datatype type, int peer, int tag, MPI_Comm group,
                         MPI_Request* request) {
  count_message();
  return PMPI_Isend(values, count, type, peer, tag, group, request);
}

extern "C" int MPI_Iallgatherv(const void* mine, int count, MPI_Datatype type, void* all, const int counts[],
                               const int offsets[], MPI_Datatype all_type, MPI_Comm group, MPI_Request* request) {
  if (messages > 0) count_message();
  return PMPI_Iallgatherv(mine, count, type, all, counts, offsets, all_type, group, request);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
