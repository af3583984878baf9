// Every rank of a real job runs all these cases, in the same order. tests/jobs starts it on one host and on two.

#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <numeric>
#include <random>

#include "comm/idle_stream.hpp"
#include "lockstep/comm/join.hpp"
#include "lockstep/system/clock.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

// MPI can be started only once in a process.
World& world() {
  static const std::unique_ptr<World> joined = join_world({.timeout_s = 60});
  return *joined;
}

bool has_several_hosts() { return world().members().back().host_index > 0; }

// Of many magnitudes, so that a sum in another order has other bits.
template <typename Value>
std::vector<Value> values_of(int rank, size_t count, size_t seed) {
  std::mt19937_64 random(seed * 1000 + rank);
  std::vector<Value> values(count);
  for (Value& value : values) {
    const int64_t bits = static_cast<int64_t>(random()) >> (8 + random() % 16);
    value = std::is_integral_v<Value> ? static_cast<Value>(bits) : static_cast<Value>(std::ldexp(bits, -55));
  }
  return values;
}

// In rank order within each host, and then in the order of the hosts.
template <typename Value>
std::vector<Value> expected_sum(size_t count, size_t seed) {
  std::vector by_host(world().members().back().host_index + 1, std::vector<Value>(count));
  for (int rank = 0; rank < world().size(); ++rank) {
    std::vector<Value>& sum = by_host[world().members()[rank].host_index];
    std::ranges::transform(sum, values_of<Value>(rank, count, seed), sum.begin(), std::plus());
  }
  std::vector<Value> total(count);
  for (const auto& sum : by_host) std::ranges::transform(total, sum, total.begin(), std::plus());
  return total;
}

// Reduces ranges of these lengths side by side, with one value before each that must stay as it is.
template <typename Value>
void check_sums(DType dtype, const std::vector<size_t>& counts) {
  constexpr Value fence = 42;
  const auto communicator = make_host_communicator(world(), {});
  const auto buffer =
      communicator->allocate((std::reduce(counts.begin(), counts.end()) + counts.size()) * sizeof(Value));
  test::IdleStream stream;
  std::vector<Collective> reductions;
  reductions.reserve(counts.size());
  auto* next = reinterpret_cast<Value*>(buffer->data());
  for (const size_t count : counts) {
    *next++ = fence;
    std::ranges::copy(values_of<Value>(world().rank(), count, reductions.size()), next);
    reductions.push_back({.data = next, .count = count, .dtype = dtype, .name = "the all-reduce"});
    communicator->start_all_reduce(stream, reductions.back());
    next += count;
  }
  communicator->join(stream);
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto* sums = static_cast<const Value*>(reductions[i].data);
    CAPTURE(i, counts[i]);
    CHECK(sums[-1] == fence);
    CHECK(std::ranges::equal(std::span(sums, counts[i]), expected_sum<Value>(counts[i], i)));
  }
}

TEST_CASE("all_gather gives every rank's text, whatever its length") {
  const auto text_of = [](int rank) { return std::string(rank * 70'000, static_cast<char>(rank - 1)); };
  const auto texts = world().all_gather(text_of(world().rank()), "the test");
  REQUIRE(std::ssize(texts) == world().size());
  for (int rank = 0; rank < world().size(); ++rank) CHECK((texts[rank] == text_of(rank)));
}

TEST_CASE("broadcast and share give the leader's bytes") {
  std::vector<int> values(5'000'000, world().rank() + 7);
  world().broadcast(std::as_writable_bytes(std::span(values)), "the test");
  CHECK(std::count(values.begin(), values.end(), 7) == 5'000'000);
  CHECK(world().broadcast_text("from " + std::to_string(world().rank()), "the test") == "from 0");
}

TEST_CASE("sum adds over the ranks") {
  const int n = world().size();
  std::vector<double> values{1, static_cast<double>(world().rank())};
  world().sum(values, "the test");
  CHECK(values == std::vector<double>{1.0 * n, n * (n - 1) / 2.0});
}

TEST_CASE("together gives all ranks the error of the lowest that failed") {
  const int culprit = world().size() / 2;
  const auto work = [&] {
    if (world().rank() >= culprit) fail(ExitCode::storage, "no room on {}", world().rank());
  };
  const std::string who = culprit == 0 ? "" : fmt::format("rank {} ({}): ", culprit, world().members()[culprit].host);
  CHECK(test::error_of([&] { world().together("the test", work); }, ExitCode::storage) ==
        fmt::format("{}no room on {}", who, culprit));
}

TEST_CASE("an all-reduce gives the bits of a sum in rank order, for any length") {
  check_sums<float>(DType::f32, {0, 1, 15, 16, 17, 1000, 300'001});
  check_sums<double>(DType::f64, {1, 7, 4099});
  check_sums<int64_t>(DType::i64, {3, 140'003});
}

TEST_CASE("any number of all-reduces can be under way") { check_sums<float>(DType::f32, std::vector<size_t>(600, 3)); }

// Rank 0's shard is empty, and each later one is longer than the one before.
std::vector<OwnedRange> uneven_shards(size_t count) {
  const size_t ranks = world().host_size();
  const auto start = [&](size_t rank) { return rank == ranks ? count : count * rank * (rank - 1) / (ranks * ranks); };
  std::vector<OwnedRange> shards;
  shards.reserve(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    shards.push_back({.owner = static_cast<int>(rank), .first = start(rank), .count = start(rank + 1) - start(rank)});
  }
  return shards;
}

TEST_CASE("a reduce-scatter gives each rank the bits of an all-reduce in its shard, however uneven the shards") {
  const size_t count = GENERATE(1, 1000, 300'001);
  const auto communicator = make_host_communicator(world(), {});
  const auto buffer = communicator->allocate((count + 1) * sizeof(float));
  float* sums = reinterpret_cast<float*>(buffer->data()) + 1;
  std::ranges::copy(values_of<float>(world().rank(), count, 0), sums);
  const Collective scatter{.data = sums, .count = count, .name = "the reduce-scatter", .shards = uneven_shards(count)};
  test::IdleStream stream;
  communicator->start_reduce_scatter(stream, scatter);
  communicator->join(stream);

  const OwnedRange mine = scatter.shards[world().host_rank()];
  const std::vector<float> expected = expected_sum<float>(count, 0);
  CHECK(std::ranges::equal(std::span(sums + mine.first, mine.count),
                           std::span(expected).subspan(mine.first, mine.count)));
}

TEST_CASE("an all-gather hands a rank the other shards of its host, which their owners may change at once after it") {
  const size_t count = GENERATE(1, 1000, 300'001);
  const auto communicator = make_host_communicator(world(), {.bf16_gradients = true});
  const auto buffer = communicator->allocate((count + 1) * sizeof(float));
  float* values = reinterpret_cast<float*>(buffer->data()) + 1;
  const Collective gather{.data = values, .count = count, .name = "the all-gather", .shards = uneven_shards(count)};
  const OwnedRange mine = gather.shards[world().host_rank()];
  test::IdleStream stream;
  for (size_t round = 0; round < 2; ++round) {
    const std::vector<float> whole = values_of<float>(world().members()[world().rank()].host_index, count, round);
    std::vector<float> gathered(count);
    for (float* to : {values, gathered.data()}) std::copy_n(whole.data() + mine.first, mine.count, to + mine.first);
    communicator->all_gather(stream, gather, [&](size_t index, void* theirs) {
      const OwnedRange& shard = gather.shards[index];
      std::copy_n(static_cast<const float*>(theirs), shard.count, gathered.data() + shard.first);
    });
    std::fill_n(values, count, -1.0F);
    CHECK((gathered == whole));
  }
}

TEST_CASE("starting an all-reduce waits for no other rank") {
  const auto communicator = make_host_communicator(world(), {});
  const auto buffer = communicator->allocate(sizeof(float));
  auto& value = *reinterpret_cast<float*>(buffer->data());
  const Collective reduction{.data = &value, .count = 1, .name = "the all-reduce"};
  test::IdleStream stream;
  CHECK(value == 0);
  for (int step = 1; step <= 20; ++step) {
    value = static_cast<float>(step);
    for (int turn = 0; turn < world().size(); ++turn) {
      if (turn == world().rank()) communicator->start_all_reduce(stream, reduction);
      world().broadcast_text("", "the next rank's turn");
    }
    communicator->join(stream);
    CHECK(value == static_cast<float>(step * world().size()));
  }
}

TEST_CASE("bf16 rounds only between hosts, keeps a NaN, and leaves all ranks with equal bits") {
  constexpr size_t count = 300'001;
  const auto communicator = make_host_communicator(world(), {.bf16_gradients = true});
  const auto buffer = communicator->allocate((count + 1) * sizeof(float));
  auto* sums = reinterpret_cast<float*>(buffer->data());
  std::ranges::copy(values_of<float>(world().rank(), count, 0), sums);
  sums[count] = world().rank() == world().size() - 1 ? std::numeric_limits<float>::quiet_NaN() : 1;
  const Collective reduction{.data = sums, .count = count + 1, .name = "the all-reduce"};
  test::IdleStream stream;
  communicator->start_all_reduce(stream, reduction);
  communicator->join(stream);

  const std::vector<float> exact = expected_sum<float>(count, 0);
  float worst = 0;
  for (size_t i = 0; i < count; ++i) worst = std::max(worst, std::abs(sums[i] - exact[i]));
  // Each rank's values are below 1, and go through two roundings to 8 bits.
  CHECK(worst <= static_cast<float>(world().size()) * 2 / 256);
  CHECK((worst > 0) == has_several_hosts());
  CHECK(std::isnan(sums[count]));
  const std::string_view bytes(reinterpret_cast<const char*>(sums), count * sizeof(float));
  CHECK((world().broadcast_text(bytes, "the test") == bytes));
}

TEST_CASE("between hosts, a message moves on while its sender waits outside MPI") {
  const int last = world().size() - 1;
  const std::filesystem::path receipt = "receipt";
  std::vector<char> message(size_t{1} << 20);
  const int bytes = static_cast<int>(message.size());
  if (has_several_hosts() && world().is_leader()) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(message.data(), bytes, MPI_BYTE, last, 0, MPI_COMM_WORLD, &request);
    for (const Stopwatch waited; !std::filesystem::exists(receipt) && waited.seconds() < 20;) sleep_seconds(0.01);
    CHECK(std::filesystem::exists(receipt));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (has_several_hosts() && world().rank() == last) {
    MPI_Recv(message.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(std::ofstream(receipt).good());
  }
  world().all_gather({}, "the test");
}

}  // namespace
}  // namespace lockstep
