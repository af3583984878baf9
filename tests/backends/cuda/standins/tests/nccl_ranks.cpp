// One rank of a scenario for NCCL's stand-in, named by the argument. tests/jobs/test_cuda_standin_nccl.py judges them.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>

#include "tests/scenario.hpp"

using namespace lockstep::test;

namespace {

struct Rank {
  /// Polls until the last call is no longer in progress.
  ncclResult_t settle(ncclResult_t state) const {
    while (state == ncclInProgress) must(ncclCommGetAsyncError(communicator, &state));
    return state;
  }

  ncclResult_t start_joining() {
    ncclUniqueId id{};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (index == 0) must(ncclGetUniqueId(&id));
    must(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
    return ncclCommInitRankConfig(&communicator, count, id, index, &config);
  }

  ncclResult_t start_sum(size_t length = 2) const {
    return ncclAllReduce(values, values, length, ncclFloat32, ncclSum, communicator, stream);
  }

  void join() { must(settle(start_joining())); }
  void sum(size_t length = 2) const { must(settle(start_sum(length))); }
  cudaGraphExec_t captured_sum() const {
    return captured(stream, [this] { sum(); });
  }
  Numbers result() const { return downloaded(values, 2, stream); }

  int index = 0;
  int count = 0;
  cudaStream_t stream = nullptr;
  float* values = nullptr;  ///< (1, 10) times the rank counted from 1.
  ncclComm_t communicator = nullptr;
};

Numbers join_only(Rank& rank) { return numbers(rank.settle(rank.start_joining())); }

Numbers sum_while_joining(Rank& rank) {
  const ncclResult_t joining = rank.start_joining();
  const ncclResult_t summing = rank.start_sum();
  must(rank.settle(joining));
  return numbers(joining, summing);
}

Numbers sum_directly_and_from_a_graph(Rank& rank) {
  rank.join();
  rank.sum();
  must(cudaGraphLaunch(rank.captured_sum(), rank.stream));
  return rank.result();
}

// The first value belongs to rank 0, and the second to rank 1.
template <typename Call>
Numbers in_a_group_for_each_value(Rank& rank, const Call& call) {
  rank.join();
  must(ncclGroupStart());
  for (const int owner : {0, 1}) must(call(rank.values + owner, owner));
  must(rank.settle(ncclGroupEnd()));
  return rank.result();
}

Numbers reduce_to_owners(Rank& rank) {
  return in_a_group_for_each_value(rank, [&](float* value, int owner) {
    return ncclReduce(value, value, 1, ncclFloat32, ncclSum, owner, rank.communicator, rank.stream);
  });
}

Numbers broadcast_from_owners(Rank& rank) {
  return in_a_group_for_each_value(rank, [&](float* value, int owner) {
    return ncclBroadcast(value, value, 1, ncclFloat32, owner, rank.communicator, rank.stream);
  });
}

Numbers unequal_roots(Rank& rank) {
  return in_a_group_for_each_value(rank, [&](float* value, int /*owner*/) {
    return ncclBroadcast(value, value, 1, ncclFloat32, rank.index, rank.communicator, rank.stream);
  });
}

Numbers read_while_in_progress(Rank& rank) {
  rank.join();
  const ncclResult_t state = rank.start_sum();
  return numbers(state, rank.result()[0] / (rank.index + 1));
}

Numbers unequal_counts(Rank& rank) {
  rank.join();
  rank.sum(rank.index + 1);
  return rank.result();
}

Numbers different_captures(Rank& rank) {
  rank.join();
  const std::vector graphs{rank.captured_sum(), rank.captured_sum()};
  must(cudaGraphLaunch(graphs[rank.index], rank.stream));
  return rank.result();
}

Numbers captured_on_one_rank(Rank& rank) {
  rank.join();
  if (rank.index == 0) must(cudaGraphLaunch(rank.captured_sum(), rank.stream));
  if (rank.index != 0) rank.sum();
  return rank.result();
}

Numbers destroy_before_the_graph(Rank& rank) {
  rank.join();
  rank.captured_sum();
  return numbers(ncclCommDestroy(rank.communicator));
}

Numbers send_to_self_from_a_graph(Rank& rank) {
  rank.join();
  cudaGraphExec_t graph = captured(rank.stream, [&] {
    must(ncclGroupStart());
    must(ncclSend(rank.values + 1, sizeof(float), ncclUint8, rank.index, rank.communicator, rank.stream));
    must(ncclRecv(rank.values, sizeof(float), ncclUint8, rank.index, rank.communicator, rank.stream));
    must(rank.settle(ncclGroupEnd()));
  });
  const Numbers before = rank.result();
  must(cudaGraphLaunch(graph, rank.stream));
  return numbers(before[0], rank.result()[0]);
}

Numbers send_without_a_receive(Rank& rank) {
  rank.join();
  must(ncclGroupStart());
  must(ncclSend(rank.values, sizeof(float), ncclUint8, rank.index, rank.communicator, rank.stream));
  return numbers(ncclGroupEnd());
}

Numbers abort_a_sum(Rank& rank) {
  rank.join();
  rank.sum();
  cudaEvent_t event = new_event();
  must(cudaEventRecord(event, rank.stream));
  cudaError_t before = cudaSuccess;
  for (int look = 0; look < 100; ++look) before = cudaEventQuery(event);
  must(ncclCommAbort(rank.communicator));
  return numbers(before, cudaEventQuery(event));
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): it ends the scenario.
  const std::map<std::string, Numbers (*)(Rank&)> scenarios{
      {"join_only", join_only},
      {"sum_while_joining", sum_while_joining},
      {"sum_directly_and_from_a_graph", sum_directly_and_from_a_graph},
      {"reduce_to_owners", reduce_to_owners},
      {"broadcast_from_owners", broadcast_from_owners},
      {"unequal_roots", unequal_roots},
      {"read_while_in_progress", read_while_in_progress},
      {"unequal_counts", unequal_counts},
      {"different_captures", different_captures},
      {"captured_on_one_rank", captured_on_one_rank},
      {"destroy_before_the_graph", destroy_before_the_graph},
      {"send_to_self_from_a_graph", send_to_self_from_a_graph},
      {"send_without_a_receive", send_without_a_receive},
      {"abort_a_sum", abort_a_sum}};
  Rank rank;
  must(MPI_Init(&argc, &argv));
  must(MPI_Comm_rank(MPI_COMM_WORLD, &rank.index));
  must(MPI_Comm_size(MPI_COMM_WORLD, &rank.count));
  must(cudaSetDevice(rank.index));
  rank.stream = new_stream();
  rank.values = uploaded({static_cast<float>(rank.index + 1), static_cast<float>(10 * (rank.index + 1))});

  fmt::print("{:g}\n", fmt::join(scenarios.at(argv[1])(rank), " "));
  must(std::fflush(stdout));
  must(MPI_Finalize());
  std::_Exit(0);  // Scenarios free nothing, so the check for leaks must not run.
}
