#include "lockstep/data/pixel_scale.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/data/format.hpp"

namespace lockstep {

PixelScale scale_of_inputs(const DataOptions& options, const SourceRequest& request) {
  if (options.format->holds_pixels) return PixelScale::bytes;
  const std::shared_ptr<const SampleSource> source = options.train(request).source;
  const std::vector<size_t> fields = inputs_to_normalize(source->info().spec);
  if (fields.empty()) return PixelScale::other;
  const TensorType& type = source->info().spec.fields[fields.front()].type;
  if (type.dtype == DType::u8) return PixelScale::bytes;
  constexpr int64_t enough_values = 1 << 20;
  std::vector<float> sample(type.elements());
  float lowest = 0;
  float largest = 0;
  for (int64_t id = 0; id < source->info().samples && id * type.elements() < enough_values; ++id) {
    source->read_field(id, fields.front(), std::as_writable_bytes(std::span(sample)));
    for (const float value : sample) {
      if (!std::isfinite(value)) continue;
      lowest = std::min(lowest, value);
      largest = std::max(largest, value);
    }
  }
  if (std::max(largest, -lowest) > far_above_one) return PixelScale::floats_to_255;
  // Resampling in floats overshoots a little.
  if (lowest >= -0.25F) return PixelScale::floats_to_1;
  const bool is_within_1 = lowest >= -1 && largest <= 1 && !options.format->is_standardized;
  return is_within_1 ? PixelScale::floats_within_1 : PixelScale::centred_floats;
}

}  // namespace lockstep
