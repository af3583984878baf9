#include "lockstep/ops/nn/rotary.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/runs.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct Turns {
  int64_t pairs;  ///< In all,
  int64_t half;   ///< and in a head.
  int64_t heads;  ///< Of a token.
  float direction;
};

// A thread takes `Count` neighbouring pairs, so that must divide half a head.
template <int Count>
__global__ void turn_pairs(Turns turns, Values x, Values table, Results y) {
  for (int64_t pair = grid_thread() * Count; pair < turns.pairs; pair += grid_threads() * Count) {
    const int64_t head = pair / turns.half;
    const Run<Count> firsts{pair + (head * turns.half)};
    const Run<Count> seconds{firsts.first + turns.half};
    const int64_t angle = (head / turns.heads * 2 * turns.half) + (pair - (head * turns.half));
    const auto fetched_first = firsts.fetch(x);
    const auto fetched_second = seconds.fetch(x);
    const Floats<Count> cosine = Run<Count>{angle}.load(table);
    const Floats<Count> sine = Run<Count>{angle + turns.half}.load(table);
    Floats<Count> first = fetched_first.unpack();
    Floats<Count> second = fetched_second.unpack();
    for (int lane = 0; lane < Count; ++lane) {
      const float before = first[lane];
      const float turn = sine[lane] * turns.direction;
      first[lane] = (before * cosine[lane]) - (second[lane] * turn);
      second[lane] = (second[lane] * cosine[lane]) + (before * turn);
    }
    firsts.store(y, first);
    seconds.store(y, second);
  }
}

}  // namespace

Kernel prepare_rotary(const KernelRequest& request, Context& /*context*/) {
  const int64_t width = request.inputs[1].shape.back();
  const Turns turns{.pairs = request.inputs[0].elements() / 2,
                    .half = width / 2,
                    .heads = request.inputs[0].shape.back() / width,
                    .direction = request.op_as<ops::Rotary>().inverse ? -1.0F : 1.0F};
  const bool is_wide = turns.half % wide_lanes == 0;
  return with_launch({.input_precisions = {request.input_precisions[0]},
                      .output_precisions = {request.precision},
                      .may_overwrite_input = true,
                      .slow_path = is_wide ? "" : "a head's width is no multiple of 16"},
                     [=](const Call& call) {
                       launch(is_wide ? turn_pairs<wide_lanes> : turn_pairs<1>,
                              is_wide ? blocks_for_wides(turns.pairs) : blocks_for(turns.pairs), call.stream, turns,
                              call.values(0), call.values(1), call.results(0));
                     });
}

}  // namespace lockstep::cuda
