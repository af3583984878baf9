#include "lockstep/ops/edges.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct Edges {
  explicit Edges(const Shape& all_ends) : count(all_ends[0]), ends(all_ends[1]), width(all_ends[2]) {}

  int64_t count;
  int64_t ends;  ///< Of each.
  int64_t width;
};

__global__ void score(Edges edges, const float* sources, const float* ends, float* scores) {
  for (int64_t end = Warp::index(); end < edges.count * edges.ends; end += Warp::count()) {
    const float* source = sources + (end / edges.ends * edges.width);
    float sum = 0;
    for (int64_t i = Warp::member(); i < edges.width; i += Warp::threads) {
      sum += source[i] * ends[(end * edges.width) + i];
    }
    sum = Warp::reduce(sum, Sum());
    if (Warp::member() == 0) scores[end] = sum;
  }
}

__global__ void score_gradients(Edges edges, const float* dy, const float* sources, const float* ends, float* dsources,
                                float* dends) {
  for (int64_t i = grid_thread(); i < edges.count * edges.width; i += grid_threads()) {
    const int64_t first = i / edges.width * edges.ends;
    float sum = 0;
    for (int64_t end = first; end < first + edges.ends; ++end) {
      const int64_t index = (end * edges.width) + (i % edges.width);
      sum += dy[end] * ends[index];
      dends[index] = dy[end] * sources[i];
    }
    dsources[i] = sum;
  }
}

}  // namespace

Kernel prepare_edge_scores(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [edges = Edges(request.inputs[1].shape)](const Call& call) {
    launch(score, blocks_for(edges.count * edges.ends * Warp::threads), call.stream, edges, call.input(0),
           call.input(1), call.output(0));
  });
}

Kernel prepare_edge_scores_gradient(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [edges = Edges(request.inputs[2].shape)](const Call& call) {
    launch(score_gradients, blocks_for(edges.count * edges.width), call.stream, edges, call.input(0), call.input(1),
           call.input(2), call.output(0), call.output(1));
  });
}

}  // namespace lockstep::cuda
