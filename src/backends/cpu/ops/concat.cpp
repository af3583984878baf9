#include "lockstep/ops/concat.hpp"

#include <algorithm>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {
namespace {

// The joined tensor's memory, as rows that each hold a run of every part.
struct RowBlocks {
  RowBlocks(const KernelRequest& request, const TensorType& whole, size_t axis) {
    const Shape& shape = whole.shape;
    if (shape.size() == 4 && axis == 1 && std::ranges::count(request.input_layouts, Layout::channels_last) > 0) {
      layout = Layout::channels_last;
    }
    if (std::ranges::count(request.input_precisions, Precision::fp32) == 0) precision = Precision::bf16;
    const int64_t step =
        layout == Layout::channels_last ? 1 : element_count(Shape(shape.begin() + axis + 1, shape.end()));
    elements = step * shape[axis];
    count = whole.elements() / elements;
    step_bytes = stored_bytes({.shape = {step}}, precision);
    bytes = step_bytes * shape[axis];
  }

  Kernel kernel(size_t inputs) const {
    return {.input_layouts = std::vector(inputs, layout),
            .output_layouts = {layout},
            .input_precisions = std::vector(inputs, precision),
            .output_precisions = {precision}};
  }

  Layout layout = Layout::row_major;
  Precision precision = Precision::fp32;
  int64_t count;
  int64_t elements;
  size_t bytes;
  size_t step_bytes;  ///< Of one position along the axis.
};

}  // namespace

Kernel prepare_concat(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::Concat>().axis;
  const RowBlocks rows(request, request.outputs[0], axis);
  std::vector<size_t> runs;
  runs.reserve(request.inputs.size());
  for (const TensorType& part : request.inputs) runs.push_back(part.shape[axis] * rows.step_bytes);
  Kernel kernel = rows.kernel(runs.size());
  kernel.launch = [rows, runs](Stream&, const KernelArguments& arguments) {
    parallel_for_each(rows.count, rows.elements, [&](int64_t row) {
      std::byte* to = arguments.output<std::byte>(0) + (row * rows.bytes);
      for (size_t part = 0; part < runs.size(); ++part) {
        to = std::copy_n(arguments.input<std::byte>(part) + (row * runs[part]), runs[part], to);
      }
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
