#include "lockstep/compile/gradient_layout.hpp"

#include <algorithm>
#include <numeric>

#include "lockstep/device/stream.hpp"

namespace lockstep {

GradientLayout lay_out_gradients(const Graph& graph, std::span<const ValueId> gradients, size_t bucket_bytes) {
  // Values are numbered in the order in which they are computed.
  std::vector<size_t> order(gradients.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t parameter) { return gradients[parameter]; });

  GradientLayout layout{.segments = std::vector<ops::Segment>(gradients.size())};
  for (const size_t parameter : order) {
    if (layout.buckets.empty() || layout.buckets.back().slice.size * sizeof(float) >= bucket_bytes) {
      layout.buckets.push_back({.slice = {.offset = layout.elements, .size = 0}});
    }
    const int64_t size = graph.values()[gradients[parameter]].type.elements();
    layout.segments[parameter] = {.offset = layout.elements, .size = size};
    layout.elements += round_up<int64_t>(size, buffer_alignment / sizeof(float));

    Bucket& bucket = layout.buckets.back();
    bucket.parameters.push_back(parameter);
    bucket.slice.size = layout.elements - bucket.slice.offset;
  }
  return layout;
}

}  // namespace lockstep
