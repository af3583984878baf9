#include "lockstep/ops/embedding.hpp"

#include <cmath>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/primitives/scatter_add.hpp"

namespace lockstep::cuda {
namespace {

struct Lookup {
  int64_t tokens;
  int64_t rows;  ///< Of the table.
  int64_t width;

  __device__ float read(StoredValues table, int64_t id, int64_t column) const {
    return id >= 0 && id < rows ? table[(id * width) + column] : NAN;
  }
};

__global__ void gather_rows(Lookup lookup, const int32_t* ids, StoredValues table, float* y) {
  for (int64_t i = grid_thread(); i < lookup.tokens * lookup.width; i += grid_threads()) {
    y[i] = lookup.read(table, ids[i / lookup.width], i % lookup.width);
  }
}

// `lookup` is a sample's. `first` may be null.
__global__ void add_positions(Lookup lookup, int64_t count, Values x, StoredValues table, const int32_t* first,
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
  return with_launch({.input_precisions = {Precision::fp32, request.stored_precision(1)}}, [lookup](const Call& call) {
    launch(gather_rows, blocks_for(lookup.tokens * lookup.width), call.stream, lookup, call.input<int32_t>(0),
           StoredValues{call.values(1)}, call.output(0));
  });
}

Kernel prepare_embedding_gradient(const KernelRequest& request, Context& /*context*/) {
  const bool accumulates = request.op_as<ops::EmbeddingGradient>().accumulates || !request.accumulated.empty();
  const IndexShape shape(request.outputs[0].shape, {request.inputs[1].elements(), 1}, 0);
  return scatter_add_kernel(request, shape, accumulates);
}

Kernel prepare_position_embedding(const KernelRequest& request, Context& /*context*/) {
  const Lookup lookup = lookup_in(request.inputs[1], request.inputs[0].shape[1]);
  const Precision precision = request.input_precisions[0];
  return with_launch({.input_precisions = {precision, request.stored_precision(1)},
                      .may_overwrite_input = precision == Precision::fp32},
                     [lookup, count = request.inputs[0].elements()](const Call& call) {
                       launch(add_positions, blocks_for(count), call.stream, lookup, count, call.values(0),
                              StoredValues{call.values(1)}, call.input<int32_t>(2), call.output(0));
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
