#include "lockstep/ops/concat.hpp"

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

// One of the joined tensors.
struct Part {
  Part(const Shape& part, const Shape& whole, size_t axis, int64_t begin) : elements(element_count(part)) {
    const int64_t step = element_count(Shape(whole.begin() + axis + 1, whole.end()));
    run = part[axis] * step;
    whole_run = whole[axis] * step;
    offset = begin * step;
  }

  int64_t index_in_whole(int64_t index) const { return (index / run * whole_run) + offset + (index % run); }

  int64_t elements;
  int64_t run;
  int64_t whole_run;
  int64_t offset;
};

}  // namespace

Kernel prepare_concat(const KernelRequest& request) {
  const size_t axis = request.op_as<ops::Concat>().axis;
  std::vector<Part> parts;
  int64_t begin = 0;
  for (const TensorType& input : request.inputs) {
    parts.emplace_back(input.shape, request.outputs[0].shape, axis, begin);
    begin += input.shape[axis];
  }
  return {.launch = [parts](Stream&, const KernelArguments& arguments) {
    for (size_t input = 0; input < parts.size(); ++input) {
      for (int64_t i = 0; i < parts[input].elements; ++i) {
        arguments.output(0)[parts[input].index_in_whole(i)] = arguments.input(input)[i];
      }
    }
  }};
}

}  // namespace lockstep::reference
