#include "lockstep/ops/bias.hpp"

#include "backends/cuda/bias.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"
#include "backends/cuda/unit_reduction.cuh"

namespace lockstep::cuda {
namespace {

__global__ void add_bias(float* y, const float* bias, Units shape) {
  for_each_quad(shape.outer * shape.units * shape.inner, [&](const Quad& quad) {
    Lanes<float> values = quad.load(y);
    // Division is slow, so only the first lane finds its unit that way.
    int64_t position = quad.first % shape.inner;
    int64_t unit = quad.first / shape.inner % shape.units;
    for (int lane = 0; lane < quad_lanes; ++lane) {
      values[lane] += bias[unit];
      if (++position < shape.inner) continue;
      position = 0;
      if (++unit == shape.units) unit = 0;
    }
    quad.store(y, values);
  });
}

struct BiasSum : Sum {
  using Partial = float;
  __device__ static float empty() { return 0; }
  __device__ static float of(float value) { return value; }
  __device__ void finish(int64_t unit, float sum) const { sums[unit] = sum; }

  float* sums;
};

}  // namespace

Kernel then_add_bias(Kernel kernel, const Units& output) {
  kernel.launch = [output, first = std::move(kernel.launch)](Stream& stream, const KernelArguments& arguments) {
    first(stream, arguments);
    launch(add_bias, blocks_for_quads(output.outer * output.units * output.inner), handle_of(stream),
           arguments.output(0), arguments.input(2), output);
  };
  return kernel;
}

Kernel prepare_bias_gradient(const KernelRequest& request, Context& /*context*/) {
  const size_t axis = request.op_as<ops::BiasGradient>().axis;
  const Layout layout = axis == 1 ? request.input_layouts[0] : Layout::row_major;
  const UnitReduction<BiasSum> reduction(units_of(request.inputs[0].shape, axis, layout));
  return {.input_layouts = {layout},
          .workspace_bytes = reduction.workspace_bytes(),
          .launch = [=](Stream& stream, const KernelArguments& arguments) {
            reduction.run(handle_of(stream), arguments.input(0), arguments.workspace, {.sums = arguments.output(0)});
          }};
}

}  // namespace lockstep::cuda
