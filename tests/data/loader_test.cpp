#include "lockstep/data/loader.hpp"

#include <atomic>
#include <chrono>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

/// Sample i has the input {i, -i} and the label i.
struct CountingSource : SampleSource {
  explicit CountingSource(int64_t samples)
      : description{.samples = samples, .spec = input_and_target({.shape = {2}}, {.dtype = DType::i32})} {}

  const SourceInfo& info() const override { return description; }
  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    elements_of<int32_t>(fields[1]).front() = static_cast<int32_t>(id);
    const std::span<float> input = elements_of<float>(fields[0]);
    if (input.empty()) return;
    if (id == unreadable) refuse("sample {} is unreadable", id);
    input[0] = static_cast<float>(id);
    input[1] = -input[0];
    ++reads;
  }

  SourceInfo description;
  int64_t unreadable = -1;
  mutable std::atomic<int64_t> reads = 0;
};

/// A copy of one or more batches, laid end to end.
struct Rows {
  std::vector<std::byte> inputs;
  std::vector<std::byte> targets;
  std::vector<uint64_t> keys;
  std::vector<int64_t> ids;

  Rows& append(const Batch& batch) {
    inputs.insert(inputs.end(), batch.field(0).begin(), batch.field(0).end());
    targets.insert(targets.end(), batch.target().begin(), batch.target().end());
    keys.insert(keys.end(), batch.keys.begin(), batch.keys.end());
    ids.insert(ids.end(), batch.sample_ids.begin(), batch.sample_ids.end());
    return *this;
  }
  bool operator==(const Rows&) const = default;
};

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

TEST_CASE("for any samples, batch and ranks, an epoch visits each sample once, in batches that ignore the ranks") {
  std::mt19937_64 random(2);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + (random() % most)); };
  for (int trial = 0; trial < 1000; ++trial) {
    const int64_t samples = up_to(trial % 10 == 0 ? 1100 : 70);
    const SamplerOptions options{
        .samples = samples, .global_batch = up_to(samples + 5), .seed = random(), .shuffle = trial % 8 != 1};
    const auto ranks = static_cast<int>(up_to(9));
    const int64_t granule = trial % 2 == 0 ? up_to(8) : 1;
    const int64_t epoch = up_to(1000);
    CAPTURE(samples, options.global_batch, options.seed, ranks, granule, epoch);

    const Dataset dataset(std::make_shared<CountingSource>(samples));
    const Sampler sampler(options);
    BatchReader alone(dataset, sampler, {});
    std::vector<BatchReader> readers;
    readers.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) readers.emplace_back(dataset, sampler, Sharding{rank, ranks, granule});

    std::vector<int> visits(samples);
    const int64_t steps = divide_up(samples, options.global_batch);
    for (int64_t step = ((epoch - 1) * steps) + 1; step <= epoch * steps; ++step) {
      Rows joined;
      for (BatchReader& reader : readers) joined.append(reader.read(step));
      REQUIRE(joined == Rows().append(alone.read(step)));
      for (const int64_t id : joined.ids) ++visits.at(id);
    }
    REQUIRE(visits == std::vector<int>(samples, 1));
  }
}

TEST_CASE("a batch holds its rank's samples, under their ids in the file") {
  const Dataset dataset(std::make_shared<CountingSource>(10), {}, {0, 4});
  const Sampler sampler({.samples = 8, .global_batch = 5, .shuffle = false});
  Loader loader(dataset, sampler, {.rank = 1, .ranks = 2});
  const Batch& batch = loader.fetch(3);
  CHECK(batch.step == 3);
  CHECK(batch.epoch == 2);
  CHECK(batch.global_samples == 5);
  CHECK(batch.first == 3);
  CHECK(batch.samples == 2);
  CHECK(text_of(batch.field(0)) == test::bytes_of<float>({5, -5, 6, -6}));
  CHECK(text_of(batch.target()) == test::bytes_of<int32_t>({5, 6}));
  CHECK(Rows().append(batch).ids == std::vector<int64_t>{5, 6});
  CHECK(Rows().append(batch).keys == std::vector{sampler.sample_key(2, 5), sampler.sample_key(2, 6)});
}

TEST_CASE("a rank with no sample gets an empty batch") {
  Loader loader(Dataset(std::make_shared<CountingSource>(5)), Sampler({.samples = 5, .global_batch = 4}),
                {.rank = 2, .ranks = 3});
  CHECK(loader.fetch(1).samples == 1);
  const Batch& batch = loader.fetch(2);
  CHECK(batch.samples == 0);
  CHECK(batch.global_samples == 1);
  CHECK(Rows().append(batch) == Rows());
}

TEST_CASE("the loader gives any step in any order, from a fixed ring") {
  const Dataset dataset(std::make_shared<CountingSource>(101));
  const Sampler sampler({.samples = 101, .global_batch = 16, .seed = 5});
  BatchReader reader(dataset, sampler, {});
  Loader loader(dataset, sampler, {});
  std::set<const std::byte*> buffers;
  std::mt19937 random(3);
  int64_t step = 1;
  for (int i = 0; i < 300; ++i) {
    const Batch& batch = loader.fetch(step);
    const Rows expected = Rows().append(reader.read(step));
    REQUIRE(Rows().append(batch) == expected);
    buffers.insert(batch.field(0).data());
    step = random() % 3 > 0 ? step + 1 : std::max<int64_t>(1, step - 6 + static_cast<int64_t>(random() % 12));
  }
  CHECK(std::ssize(buffers) == Loader::ring_size);
}

TEST_CASE("the loader reads ahead unasked, each step once, and leaves the fetched batch alone") {
  const auto source = std::make_shared<CountingSource>(100);
  {
    Loader loader(Dataset(source), Sampler({.samples = 100, .global_batch = 1, .shuffle = false}), {});
    for (int64_t step = 1; step <= 10; ++step) {
      const Batch& batch = loader.fetch(step);
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
      while (source->reads < step + Loader::ring_size - 1) {
        REQUIRE(std::chrono::steady_clock::now() < deadline);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      CHECK(batch.sample_ids[0] == step - 1);
    }
  }
  CHECK(source->reads == 10 + Loader::ring_size - 1);
}

TEST_CASE("a failure on the loader's thread reaches the caller at its own step") {
  const auto source = std::make_shared<CountingSource>(10);
  source->unreadable = 1;
  Loader loader(Dataset(source), Sampler({.samples = 10, .global_batch = 1, .shuffle = false}), {});
  CHECK(loader.fetch(1).sample_ids[0] == 0);
  CHECK(test::error_of([&] { loader.fetch(2); }) == "sample 1 is unreadable");
  CHECK(loader.fetch(2 + Loader::ring_size).sample_ids[0] == 1 + Loader::ring_size);
}

TEST_CASE("a file that is overwritten during a run is named, and one that is replaced is still read") {
  const test::DataFolder folder;
  const std::string ids = test::idx_file({2}, "\1\2");
  const Sampler sampler({.samples = 2, .global_batch = 2, .shuffle = false});
  BatchReader first(folder.open_files("idx", ids, ids), sampler, {});
  BatchReader second(folder.open_files("idx", ids, test::idx_file({2}, "\3\4")), sampler, {});
  folder.write("train-labels", "");
  CHECK(text_of(first.read(1).target()) == test::bytes_of<int32_t>({1, 2}));
  CHECK_THAT(test::error_of([&] { second.read(1); }), ContainsSubstring("train-labels was written to"));
}

}  // namespace
}  // namespace lockstep
