// The shared table's tensors fit in one pass of the grid. These need a second, in which a block uses its shared memory
// again.

#include "backends/cuda/backend.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/op_test/table.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/ops/attention.hpp"
#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/layer_norm.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"
#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/update.hpp"
#include "support/catch.hpp"

using namespace lockstep;

namespace {

void check_rows(const test::Table& table, const BackendOptions& options = {}) {
  const std::unique_ptr<Backend> backend = cuda::make_backend(0, options);
  for (const test::OpCase& op_case : table.rows) {
    const std::vector<std::string> faults = test::faults_of(*backend, op_case);
    CAPTURE(faults);
    CHECK(faults.empty());
  }
}

}  // namespace

TEST_CASE("kernels go on past the largest grid") {
  constexpr int64_t blocks = cuda::max_blocks + 3;
  constexpr int64_t threads = blocks * cuda::block_threads;
  constexpr int64_t wide = (4 * cuda::block_threads) + 1;
  constexpr int64_t warps = blocks * cuda::block_warps;
  test::Table table;
  test::RandomTensors& random = table.random;
  const HostTensor x = random.uniform({blocks, wide});
  const HostTensor state = test::record(ops::StepState{.gradient_scale = 1, .learning_rate = 0.1});
  const HostTensor flat = random.uniform({blocks * wide});

  table.add(ops::Pointwise(ops::PointwiseFunction::relu), "elements", {random.uniform({blocks, 2 * wide})});
  table.add(ops::Dropout(0.5, 0), "elements", {x, random.keys(blocks)});
  ops::UpdateScope scope;
  for (int64_t block = 0; block < blocks; ++block) scope.ranges.push_back({.elements = {64 * block, 64}});
  table.add(ops::SgdUpdate(scope, {}), "ranges", {state, test::record(ops::UpdateEffect{}), flat, flat}, {2e-6});
  table.add(ops::MovingAverage(0.5), "elements", {state, flat, random.uniform({blocks * wide})}, {2e-6});
  table.add(ops::MaxPool2dGradient({}), "pixels",
            {random.uniform({1, 1, 1, threads}), random.uniform({1, 1, 1, threads})});
  table.add(ops::Reorder(Layout::row_major, Layout::channels_last), "tiles", {random.uniform({blocks, 3, 2, 2})});
  table.add(ops::CrossEntropy({}, true), "short rows", {random.uniform({warps, 2}), random.classes({warps}, 2)},
            {1e-5});
  for (const Shape& shape : {Shape{2051, 8}, Shape{259, 1032}}) {
    const HostTensor per_row = random.uniform({shape[0]});
    table.add(ops::LayerNormGradient(), "rows",
              {random.uniform(shape), random.uniform(shape), per_row, per_row, random.uniform({shape[1]})}, {1e-4});
  }
  table.add(ops::SquaredError(true), "long rows", {x, random.uniform({blocks, wide})}, {1e-5});
  table.add(ops::SumSquares({{0, blocks * wide}}), "more pieces than a warp has lanes", {flat}, {1e-6});
  table.add(ops::UnitStatistics(0, 1), "a block to a unit", {random.uniform({9, 3, 40, 40})}, {1e-6});
  table.add(ops::UnitStatistics(0, 1), "columns", {random.uniform({1, 1, 1, threads + 1})}, {1e-6});
  check_rows(table);
}

TEST_CASE("the primitives go on past the largest grid, and past the largest batch of one call of cuBLASLt") {
  constexpr int64_t blocks = cuda::max_blocks + 3;
  constexpr int64_t threads = blocks * cuda::block_threads;
  test::Table table;
  test::RandomTensors& random = table.random;
  const ops::ScalarProgram copy{.instructions = {{ops::ScalarOp::input}}, .outputs = {0}};
  table.add(ops::Elementwise(copy, {threads, 4}), "quads", {random.uniform({threads, 1})});
  table.add(ops::Permute({0, 2, 1}), "tiles", {random.uniform({blocks, 8, 9})});
  table.add(ops::Slice(1, 1, 1), "elements", {random.uniform({threads, 2})});
  table.add(ops::Softmax(1), "a thread to a line", {random.uniform({threads, 2})}, {1e-6});
  table.add(ops::Reduce(ops::ReduceOp::max, 1), "a thread to a line", {random.uniform({threads, 2})});
  table.add(ops::Gather(1), "lines", {random.uniform({threads, 2}), random.classes({threads, 1}, 2)});
  table.add(ops::ScatterAdd(1, 2), "lines", {random.uniform({threads, 1}), random.classes({threads, 1}, 2)});
  table.add(ops::Matmul(), "three calls", {random.ties({65539, 1, 3}), random.ties({65539, 3, 2})});
  check_rows(table);
}

TEST_CASE("an embedding's gradient sorts more tokens than a block holds, whether ids are rare or common") {
  test::Table table;
  for (const int64_t rows : {3, 50257}) {
    table.add(ops::EmbeddingGradient(rows, false), "9,001 tokens",
              {table.random.uniform({9001, 2}), table.random.classes({9001}, rows)}, {1e-4});
  }
  check_rows(table);
}

TEST_CASE("cuDNN's attention gradient takes long packed sequences in pieces of sequences and of heads") {
  // Each head's scores take 128 MiB. So a piece is three sequences, or one with a third of its heads.
  const auto [heads, kv_heads] = GENERATE(std::pair<int64_t, int64_t>{2, 2}, std::pair<int64_t, int64_t>{12, 3});
  const ops::AttentionOptions options{.heads = heads, .kv_heads = kv_heads, .causal = true, .longest = 8192};
  test::Table table;
  const auto part = [&](int64_t count) { return table.random.ties({1, 8192, count * 8}); };
  std::vector inputs{part(heads), part(kv_heads), part(kv_heads), test::labels({6}, {0, 5, 14, 20, 21, 8192}),
                     test::labels({5}, {5, 9, 3, 1, 7})};
  const auto saved = test::outputs_of(*reference::make_backend(), test::make_case(ops::Attention(options), "", inputs));
  inputs.insert(inputs.begin(), {part(heads), saved[0], saved[1]});
  table.add(ops::AttentionGradient(options), "in pieces", inputs, {0.02});
  check_rows(table, {.bf16 = true});
}

TEST_CASE("cuDNN's attention gradient takes a batch in chunks when its scores would not fit") {
  // cuDNN pads each head's scores to 128×128, so these would take more than a gibibyte.
  const ops::AttentionOptions options{.heads = 2, .causal = true};
  test::Table table;
  const HostTensor qkv = table.random.ties({16386, 2, 48});
  const auto saved = test::outputs_of(*reference::make_backend(), test::make_case(ops::Attention(options), "", {qkv}));
  table.add(ops::AttentionGradient(options), "two chunks",
            {table.random.ties(saved[0].type.shape), saved[0], saved[1], qkv}, {0.02});
  check_rows(table, {.bf16 = true});
}
