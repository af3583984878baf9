// Permute, slice, pad and constant.

#include <algorithm>
#include <cstring>
#include <memory>

#include "backends/cpu/primitives/views.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cpu {
namespace {

using CopyLaunch = decltype(Kernel::launch);

// A task is a band of a matrix's columns, which it moves a square tile at a time.
template <typename Element>
CopyLaunch transposed_copy(const Transposition& plan) {
  constexpr int64_t tile = 16;
  const int64_t bands = divide_up(plan.columns.size, tile);
  return [=](Stream&, const KernelArguments& arguments) {
    const StridedView::Axis rows = plan.rows;
    const StridedView::Axis columns = plan.columns;
    parallel_for_each(plan.sources.elements() * bands, tile * rows.size, [&](int64_t task) {
      const Element* from = arguments.input<Element>(0) + offset_in(plan.sources, task / bands);
      Element* to = arguments.output<Element>(0) + offset_in(plan.targets, task / bands);
      const int64_t left = task % bands * tile;
      for (int64_t top = 0; top < rows.size; top += tile) {
        const int64_t bottom = std::min(top + tile, rows.size);
        for (int64_t column = left; column < std::min(left + tile, columns.size); ++column) {
          for (int64_t row = top; row < bottom; ++row) {
            to[(column * columns.stride) + row] = from[(row * rows.stride) + column];
          }
        }
      }
    });
  };
}

template <typename Element>
CopyLaunch copy_from_view(const StridedView& view) {
  if (const auto transposition = Transposition::of(view)) return transposed_copy<Element>(*transposition);
  return [view](Stream&, const KernelArguments& arguments) {
    parallel_for(view.elements(), chunk_elements, [&](int64_t begin, int64_t end) {
      read_view(view, arguments.input<Element>(0), begin, end - begin, arguments.output<Element>(0) + begin);
    });
  };
}

template <typename Element>
CopyLaunch copy_among_zeros(const StridedView& view, int64_t padded_elements) {
  return [=](Stream&, const KernelArguments& arguments) {
    Element* to = arguments.output<Element>(0);
    parallel_for(padded_elements, chunk_elements,
                 [=](int64_t begin, int64_t end) { std::memset(to + begin, 0, (end - begin) * sizeof(Element)); });
    const int64_t stride = view.axes.back().stride;
    parallel_for(view.elements(), chunk_elements, [&](int64_t begin, int64_t end) {
      const Element* from = arguments.input<Element>(0) + begin;
      for_each_run(view, begin, end - begin, [=](int64_t done, int64_t offset, int64_t length) {
        if (stride == 1) {
          std::copy_n(from + done, length, to + offset);
        } else {
          for (int64_t i = 0; i < length; ++i) to[offset + (i * stride)] = from[done + i];
        }
      });
    });
  };
}

Kernel reading_kernel(CopyPlan plan) {
  plan.kernel.launch =
      with_element(plan.element_bytes, [&]<typename Element>(Element) { return copy_from_view<Element>(plan.view); });
  return plan.kernel;
}

}  // namespace

Kernel prepare_permute(const KernelRequest& request) { return reading_kernel(CopyPlan::of_permute(request)); }

Kernel prepare_slice(const KernelRequest& request) { return reading_kernel(CopyPlan::of_slice(request)); }

Kernel prepare_pad(const KernelRequest& request) {
  CopyPlan plan = CopyPlan::of_pad(request);
  plan.kernel.launch = with_element(plan.element_bytes, [&]<typename Element>(Element) {
    return copy_among_zeros<Element>(plan.view, request.outputs[0].elements());
  });
  return plan.kernel;
}

Kernel prepare_constant(const KernelRequest& request) {
  const auto bytes = std::make_shared<const std::vector<std::byte>>(request.op_as<ops::Constant>().bytes);
  return {.launch = [bytes](Stream&, const KernelArguments& arguments) {
    std::ranges::copy(*bytes, arguments.output<std::byte>(0));
  }};
}

}  // namespace lockstep::cpu
