#include "runtime/audit/jitter.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// Zeros and infinities stay what they are. The exponent is never changed, so the second time passes over the same.
void flip_low_bits(std::span<uint32_t> values, uint64_t key, int bits) {
  constexpr uint32_t exponent = 0x7F800000;
  const uint32_t low = (1U << bits) - 1;
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t size = values[i] & exponent;
    if (size != 0 && size != exponent) values[i] ^= static_cast<uint32_t>(random_bits(key, i)) & low;
  }
}

}  // namespace

void toggle_jitter(World& world, const Replica& replica, const DeviceQueue& queue, uint64_t seed, int bits) {
  constexpr int64_t piece_size = LazyTensor::piece_bytes / sizeof(float);
  std::vector<uint32_t> piece;
  uint64_t pieces = 0;
  for (size_t index = 0; index < replica.model.parameters().size(); ++index) {
    const Parameter& parameter = replica.model.parameters()[index];
    if (!parameter.learnable || parameter.precision != Precision::fp32) continue;
    const int64_t size = element_count(parameter.shape);
    for (int64_t first = 0; first < size; first += piece_size) {
      world.advance("changing the weights' lowest bits");
      piece.resize(std::min(size - first, piece_size));
      std::byte* place = replica.weight(index).after(first).get();
      queue.download(std::as_writable_bytes(std::span(piece)), place);
      flip_low_bits(piece, random_bits(seed, pieces++), bits);
      queue.upload(place, std::as_bytes(std::span(piece)));
    }
  }
}

}  // namespace lockstep
