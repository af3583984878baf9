#include "data/pipeline/as_floats.hpp"

#include <algorithm>
#include <vector>

#include "data/pipeline/transformed_source.hpp"

namespace lockstep {
namespace {

class FloatSource : public TransformedSource {
 public:
  FloatSource(std::shared_ptr<const SampleSource> bytes, std::vector<size_t> widened)
      : TransformedSource(std::move(bytes)), widened_(std::move(widened)) {
    for (const size_t field : widened_) amend_info().spec.fields[field].type.dtype = DType::f32;
  }

  // The bytes are read into the start of their floats' memory, and copied aside to be widened.
  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    thread_local std::vector<std::span<std::byte>> narrow;
    thread_local std::vector<std::byte> bytes;
    narrow.assign(fields.begin(), fields.end());
    for (const size_t field : widened_) narrow[field] = fields[field].first(fields[field].size() / sizeof(float));
    source().read(id, key, narrow);
    for (const size_t field : widened_) {
      bytes.assign(narrow[field].begin(), narrow[field].end());
      std::ranges::transform(bytes, elements_of<float>(fields[field]).begin(),
                             [](std::byte byte) { return static_cast<float>(std::to_integer<uint8_t>(byte)) / 255; });
    }
  }

 private:
  std::vector<size_t> widened_;
};

}  // namespace

std::shared_ptr<const SampleSource> as_floats(std::shared_ptr<const SampleSource> source,
                                              const std::function<bool(size_t field)>& stays_bytes) {
  const std::span<const Field> inputs = source->info().spec.inputs();
  std::vector<size_t> widened;
  for (size_t field = 0; field < inputs.size(); ++field) {
    if (inputs[field].type.dtype == DType::u8 && !(stays_bytes && stays_bytes(field))) widened.push_back(field);
  }
  if (widened.empty()) return source;
  return std::make_shared<FloatSource>(std::move(source), std::move(widened));
}

}  // namespace lockstep
