// Atomics would add in an order that varies. So the indices are sorted by their targets, and the first of each target
// gathers the rest. One target can have a good part of the entries, so the sorted list is summed in chunks first.

#include "backends/cuda/primitives/scatter_add.hpp"

#include <bit>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/common/sort.hpp"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

constexpr int64_t chunk_keys = 64;

// For an index that is out of range. These come last.
constexpr uint64_t no_key = UINT64_MAX;

// The entries that one index stands for: [outer, inner], each of which is 1 unless the index is broadcast along it.
struct Copies {
  int64_t outer;
  int64_t inner;
};

// A key is a target in [index_outer, size, index_inner], above a position along `count`.
struct SortedEntries {
  IndexShape shape;
  Copies copies;
  int64_t indices;
  uint32_t position_bits;
  uint64_t* keys;
  Values entries;

  /// Negative for none, as past the end.
  __device__ int64_t target_at(int64_t place) const {
    return place >= 0 && place < indices ? static_cast<int64_t>(keys[place]) >> position_bits : -1;
  }

  /// Of the copy [o, i] of the entries from `place` on, as far as both its target and its chunk go.
  __device__ float sum_from(int64_t place, int64_t o, int64_t i) const {
    const int64_t target = target_at(place);
    if (shape.index_outer > 1) o = target / (shape.size * shape.index_inner);
    if (shape.index_inner > 1) i = target % shape.index_inner;
    float sum = 0;
    do {
      const auto c = static_cast<int64_t>(keys[place] & ((uint64_t{1} << position_bits) - 1));
      sum += entries[(((o * shape.count) + c) * shape.inner) + i];
      ++place;
    } while (place % chunk_keys != 0 && target_at(place) == target);
    return sum;
  }
};

// Calls `visit(o, item, i)` for this thread's part of [copies.outer, items, copies.inner].
template <typename Visit>
__device__ void for_each_copy(Copies copies, int64_t items, Visit visit) {
  for (int64_t j = grid_thread(); j < copies.outer * items * copies.inner; j += grid_threads()) {
    const int64_t row = j / copies.inner;
    const int64_t o = copies.outer == 1 ? 0 : row / items;
    visit(o, row - (o * items), j - (row * copies.inner));
  }
}

__global__ void make_keys(SortedEntries sorted, const int32_t* index, int64_t key_count) {
  const IndexShape shape = sorted.shape;
  for (int64_t j = grid_thread(); j < key_count; j += grid_threads()) {
    uint64_t key = no_key;
    if (j < sorted.indices && shape.is_in_range(index[j])) {
      const int64_t row = j / shape.index_inner;
      const int64_t target =
          (((row / shape.count * shape.size) + index[j]) * shape.index_inner) + (j % shape.index_inner);
      key = (static_cast<uint64_t>(target) << sorted.position_bits) | static_cast<uint64_t>(row % shape.count);
    }
    sorted.keys[j] = key;
  }
}

// For each chunk that starts within a target's entries, the sum of those that it has.
__global__ void sum_continuations(SortedEntries sorted, int64_t chunks, float* sums) {
  for_each_copy(sorted.copies, chunks, [&](int64_t o, int64_t chunk, int64_t i) {
    const int64_t place = chunk * chunk_keys;
    const int64_t target = sorted.target_at(place);
    if (target < 0 || target != sorted.target_at(place - 1)) return;
    sums[(((o * chunks) + chunk) * sorted.copies.inner) + i] = sorted.sum_from(place, o, i);
  });
}

__global__ void add_to_targets(SortedEntries sorted, int64_t chunks, const float* continuations, float* table) {
  for_each_copy(sorted.copies, sorted.indices, [&](int64_t o, int64_t place, int64_t i) {
    const int64_t target = sorted.target_at(place);
    if (target < 0 || target == sorted.target_at(place - 1)) return;
    float sum = sorted.sum_from(place, o, i);
    for (int64_t chunk = (place / chunk_keys) + 1; sorted.target_at(chunk * chunk_keys) == target; ++chunk) {
      sum += continuations[(((o * chunks) + chunk) * sorted.copies.inner) + i];
    }
    table[(o * sorted.shape.size * sorted.shape.inner) + (target * sorted.copies.inner) + i] += sum;
  });
}

// A thread adds all the entries of its line in turn, so nothing needs sorting.
__global__ void add_by_lines(IndexShape shape, Values entries, const int32_t* index, float* table) {
  for (int64_t line = grid_thread(); line < shape.outer * shape.inner; line += grid_threads()) {
    const int64_t o = line / shape.inner;
    const int64_t i = line % shape.inner;
    for (int64_t c = 0; c < shape.count; ++c) {
      const int32_t position = index[shape.index_of(o, c, i)];
      if (!shape.is_in_range(position)) continue;
      table[(((o * shape.size) + position) * shape.inner) + i] += entries[(((o * shape.count) + c) * shape.inner) + i];
    }
  }
}

Kernel then_add_sorted(Kernel kernel, const IndexShape& shape) {
  const Copies copies{shape.outer / shape.index_outer, shape.inner / shape.index_inner};
  const int64_t indices = shape.index_outer * shape.count * shape.index_inner;
  const auto position_bits = static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(shape.count)));
  expect(shape.index_outer * shape.size * shape.index_inner <= INT64_MAX >> position_bits, "a sort key fits 63 bits");
  const auto key_count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(indices)));
  const int64_t chunks = divide_up(indices, chunk_keys);
  const int64_t width = copies.outer * copies.inner;
  const size_t key_bytes = key_count * sizeof(uint64_t);
  kernel.workspace_bytes = key_bytes + (chunks * width * sizeof(float));
  return with_launch(std::move(kernel), [=](const Call& call) {
    const SortedEntries sorted{shape, copies, indices, position_bits, call.workspace<uint64_t>(), call.values(0)};
    auto* continuations = call.workspace<float>(key_bytes);
    launch(make_keys, blocks_for(key_count), call.stream, sorted, call.input<int32_t>(1), key_count);
    sort_keys(call.stream, sorted.keys, key_count);
    launch(sum_continuations, blocks_for(chunks * width), call.stream, sorted, chunks, continuations);
    launch(add_to_targets, blocks_for(indices * width), call.stream, sorted, chunks, continuations, call.output(0));
  });
}

}  // namespace

Kernel scatter_add_kernel(const KernelRequest& request, const IndexShape& shape, bool accumulates) {
  constexpr int64_t lines_to_fill_a_gpu = 65536;
  Kernel kernel{.input_precisions = {request.input_precisions[0]}, .accumulated = request.accumulated};
  if (!accumulates) {
    kernel = with_launch(
        kernel, [bytes = request.outputs[0].bytes()](const Call& call) { call.queue.zero(call.output(0), bytes); });
  }
  const int64_t lines = shape.outer * shape.inner;
  if (shape.count > chunk_keys && lines < lines_to_fill_a_gpu) return then_add_sorted(std::move(kernel), shape);
  return with_launch(std::move(kernel), [shape, lines](const Call& call) {
    launch(add_by_lines, blocks_for(lines), call.stream, shape, call.values(0), call.input<int32_t>(1), call.output(0));
  });
}

Kernel prepare_scatter_add(const KernelRequest& request, Context& /*context*/) {
  const IndexShape shape(request.outputs[0].shape, request.inputs[1].shape, request.op_as<ops::ScatterAdd>().axis);
  return scatter_add_kernel(request, shape, !request.accumulated.empty());
}

}  // namespace lockstep::cuda
