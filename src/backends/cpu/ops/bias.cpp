#include "lockstep/ops/bias.hpp"

#include "backends/cpu/simd/column_sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

Kernel prepare_bias_gradient(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::BiasGradient>().axis;
  const Shape& dy = request.inputs[0].shape;
  const bool by_channel = axis + 1 < dy.size();
  expect(!by_channel || (dy.size() == 4 && axis == 1), "a bias lies along the last axis or an image's channels");
  const int64_t columns = dy[axis];
  const int64_t rows = element_count(dy) / columns;
  const Input input(request, 0);
  return {.input_layouts = {by_channel ? Layout::channels_last : Layout::row_major},
          .input_precisions = {input.precision},
          .workspace_bytes = column_sums_scratch(rows, columns) * sizeof(float),
          .launch = [=](Stream&, const KernelArguments& arguments) {
            sum_columns(input.in(arguments), rows, columns, static_cast<float*>(arguments.workspace),
                        arguments.output(0));
          }};
}

}  // namespace lockstep::cpu
