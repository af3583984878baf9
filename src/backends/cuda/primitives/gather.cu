#include "backends/cuda/call.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/primitives/views.cuh"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cuda {
namespace {

template <typename Index>
struct Gathering {
  IndexShape shape;
  Divisor<Index> inner;
  Divisor<Index> count;
  size_t element_bytes;
  uint8_t missing;  ///< Each byte of an element whose index is out of range.
};

template <typename Index>
__global__ void gather_entries(Gathering<Index> gather, const void* table, const int32_t* index, void* entries) {
  const IndexShape shape = gather.shape;
  with_element(gather.element_bytes, [&]<typename Element>(Element) {
    Element missing;
    memset(&missing, gather.missing, sizeof(missing));
    for (int64_t entry = grid_thread(); entry < shape.outer * shape.count * shape.inner; entry += grid_threads()) {
      auto o = static_cast<Index>(entry);
      const Index i = take_remainder(o, gather.inner);
      const Index c = take_remainder(o, gather.count);
      const int32_t position = index[shape.index_of(o, c, i)];
      Element element = missing;
      if (shape.is_in_range(position)) {
        element = static_cast<const Element*>(table)[(((o * shape.size) + position) * shape.inner) + i];
      }
      static_cast<Element*>(entries)[entry] = element;
    }
  });
}

}  // namespace

Kernel prepare_gather(const KernelRequest& request, Context& /*context*/) {
  const TensorType& table = request.inputs[0];
  IndexShape shape(table.shape, request.inputs[1].shape, request.op_as<ops::Gather>().axis);
  size_t element_bytes = stored_bytes({.dtype = table.dtype}, request.input_precisions[0]);
  // Whole rows move in elements of up to 16 bytes.
  for (; shape.index_inner == 1 && shape.inner % 2 == 0 && element_bytes < sizeof(uint4); element_bytes *= 2) {
    shape.inner /= 2;
  }
  // With all its bits set, a float of any width is a NaN.
  const uint8_t missing = table.dtype == DType::f32 || table.dtype == DType::f64 ? UINT8_MAX : 0;
  const int64_t entries = shape.outer * shape.count * shape.inner;
  const Kernel kernel = following_input(request, Layout::row_major);
  return with_index(entries, [&]<typename Index>(Index) {
    const Gathering<Index> gather{shape, Divisor<Index>(shape.inner), Divisor<Index>(shape.count), element_bytes,
                                  missing};
    return with_launch(kernel, [=](const Call& call) {
      launch(gather_entries<Index>, blocks_for(entries), call.stream, gather, call.input<void>(0),
             call.input<int32_t>(1), call.output<void>(0));
    });
  });
}

}  // namespace lockstep::cuda
