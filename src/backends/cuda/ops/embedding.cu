#include "lockstep/ops/embedding.hpp"

#include <bit>
#include <cmath>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/common/sort.hpp"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct Lookup {
  int64_t tokens;
  int64_t rows;  ///< Of the table.
  int64_t width;

  __device__ bool has_row(int64_t id) const { return id >= 0 && id < rows; }
  __device__ float read(const float* table, int64_t id, int64_t column) const {
    return has_row(id) ? table[(id * width) + column] : NAN;
  }
};

__global__ void gather_rows(Lookup lookup, const int32_t* ids, const float* table, float* y) {
  for (int64_t i = grid_thread(); i < lookup.tokens * lookup.width; i += grid_threads()) {
    y[i] = lookup.read(table, ids[i / lookup.width], i % lookup.width);
  }
}

// Scattering the gradients would need atomics, whose order varies. So the tokens are sorted by id, and the first of
// each id gathers the rest. One id can be a good part of a batch, so the sorted list is summed in chunks first.
constexpr int64_t chunk_tokens = 64;

// A key is an id above a token's number. These have no id, and come last.
constexpr uint64_t no_key = UINT64_MAX;

__global__ void make_keys(Lookup lookup, const int32_t* ids, uint64_t* keys, int64_t count) {
  for (int64_t token = grid_thread(); token < count; token += grid_threads()) {
    const bool counts = token < lookup.tokens && lookup.has_row(ids[token]);
    keys[token] = counts ? (static_cast<uint64_t>(ids[token]) << 32U) | static_cast<uint64_t>(token) : no_key;
  }
}

struct SortedGradients {
  Lookup lookup;
  const uint64_t* keys;
  Values dy;

  /// Negative for none, as past the end.
  __device__ int32_t id_at(int64_t place) const {
    return place >= 0 && place < lookup.tokens ? static_cast<int32_t>(keys[place] >> 32U) : -1;
  }

  /// From `place` on, as far as both its id and its chunk go.
  __device__ float sum_from(int64_t place, int64_t column) const {
    const int32_t id = id_at(place);
    float sum = 0;
    do {
      sum += dy[(static_cast<uint32_t>(keys[place]) * lookup.width) + column];
      ++place;
    } while (place % chunk_tokens != 0 && id_at(place) == id);
    return sum;
  }
};

// For each chunk that starts within an id's tokens, the sum of those that it has.
__global__ void sum_continuations(SortedGradients sorted, int64_t chunks, float* sums) {
  const int64_t width = sorted.lookup.width;
  for (int64_t i = grid_thread(); i < chunks * width; i += grid_threads()) {
    const int64_t place = i / width * chunk_tokens;
    const int32_t id = sorted.id_at(place);
    if (id >= 0 && id == sorted.id_at(place - 1)) sums[i] = sorted.sum_from(place, i % width);
  }
}

__global__ void add_to_rows(SortedGradients sorted, const float* continuations, float* table) {
  const int64_t width = sorted.lookup.width;
  for (int64_t i = grid_thread(); i < sorted.lookup.tokens * width; i += grid_threads()) {
    const int64_t place = i / width;
    const int64_t column = i % width;
    const int32_t id = sorted.id_at(place);
    if (id < 0 || id == sorted.id_at(place - 1)) continue;
    float sum = sorted.sum_from(place, column);
    for (int64_t chunk = (place / chunk_tokens) + 1; sorted.id_at(chunk * chunk_tokens) == id; ++chunk) {
      sum += continuations[(chunk * width) + column];
    }
    table[(id * width) + column] += sum;
  }
}

// `lookup` is a sample's. `first` may be null.
__global__ void add_positions(Lookup lookup, int64_t count, Values x, const float* table, const int32_t* first,
                              float* y) {
  const int64_t offset = first != nullptr ? *first : 0;
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    y[i] = x[i] + lookup.read(table, offset + (i / lookup.width % lookup.tokens), i % lookup.width);
  }
}

__global__ void sum_samples(Lookup lookup, int64_t count, Values dy, Sums table) {
  const int64_t sample_size = lookup.tokens * lookup.width;
  for (int64_t i = grid_thread(); i < lookup.rows * lookup.width; i += grid_threads()) {
    float sum = 0;
    for (int64_t index = i; i < sample_size && index < count; index += sample_size) sum += dy[index];
    table.put(i, sum);
  }
}

Lookup lookup_in(const TensorType& table, int64_t tokens) {
  return {.tokens = tokens, .rows = table.shape[0], .width = table.shape[1]};
}

}  // namespace

Kernel prepare_embedding(const KernelRequest& request, Context& /*context*/) {
  const Lookup lookup = lookup_in(request.inputs[1], request.inputs[0].elements());
  return with_launch({}, [lookup](const Call& call) {
    launch(gather_rows, blocks_for(lookup.tokens * lookup.width), call.stream, lookup, call.input<int32_t>(0),
           call.input(1), call.output(0));
  });
}

Kernel prepare_embedding_gradient(const KernelRequest& request, Context& /*context*/) {
  const bool accumulates = request.op_as<ops::EmbeddingGradient>().accumulates || !request.accumulated.empty();
  const Lookup lookup = lookup_in(request.outputs[0], request.inputs[1].elements());
  const auto key_count = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(lookup.tokens)));
  const int64_t chunks = divide_up(lookup.tokens, chunk_tokens);
  const size_t key_bytes = key_count * sizeof(uint64_t);
  Kernel kernel{.input_precisions = {request.input_precisions[0]},
                .workspace_bytes = key_bytes + (chunks * lookup.width * sizeof(float)),
                .accumulated = request.accumulated};
  return with_launch(std::move(kernel), [=](const Call& call) {
    auto* keys = call.workspace<uint64_t>();
    auto* continuations = call.workspace<float>(key_bytes);
    if (!accumulates) call.queue.zero(call.output(0), lookup.rows * lookup.width * sizeof(float));
    launch(make_keys, blocks_for(key_count), call.stream, lookup, call.input<int32_t>(1), keys, key_count);
    sort_keys(call.stream, keys, key_count);
    const SortedGradients sorted{.lookup = lookup, .keys = keys, .dy = call.values(0)};
    launch(sum_continuations, blocks_for(chunks * lookup.width), call.stream, sorted, chunks, continuations);
    launch(add_to_rows, blocks_for(lookup.tokens * lookup.width), call.stream, sorted, continuations, call.output(0));
  });
}

Kernel prepare_position_embedding(const KernelRequest& request, Context& /*context*/) {
  const Lookup lookup = lookup_in(request.inputs[1], request.inputs[0].shape[1]);
  const Precision precision = request.input_precisions[0];
  return with_launch({.input_precisions = {precision}, .may_overwrite_input = precision == Precision::fp32},
                     [lookup, count = request.inputs[0].elements()](const Call& call) {
                       launch(add_positions, blocks_for(count), call.stream, lookup, count, call.values(0),
                              call.input(1), call.input<int32_t>(2), call.output(0));
                     });
}

Kernel prepare_position_embedding_gradient(const KernelRequest& request, Context& /*context*/) {
  const Lookup lookup = lookup_in(request.outputs[0], request.inputs[0].shape[1]);
  return with_launch({.input_precisions = {request.input_precisions[0]}, .accumulated = request.accumulated},
                     [lookup, count = request.inputs[0].elements()](const Call& call) {
                       launch(sum_samples, blocks_for(lookup.rows * lookup.width), call.stream, lookup, count,
                              call.values(0), call.sums(0));
                     });
}

}  // namespace lockstep::cuda
