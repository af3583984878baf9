#include "data/pipeline/as_floats.hpp"

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

class FloatSource : public SampleSource {
 public:
  explicit FloatSource(std::shared_ptr<const SampleSource> source)
      : source_(std::move(source)), info_(source_->info()) {
    info_.spec.input.dtype = DType::f32;
  }

  const SourceInfo& info() const override { return info_; }
  void read_target(int64_t id, std::span<std::byte> target) const override { source_->read_target(id, target); }
  std::string place_of(int64_t id) const override { return source_->place_of(id); }
  void check_unchanged() const override { source_->check_unchanged(); }

  void read_input(int64_t id, SampleKey key, std::span<std::byte> input) const override {
    thread_local std::vector<uint8_t> bytes;
    bytes.resize(input.size() / sizeof(float));
    source_->read_input(id, key, std::as_writable_bytes(std::span(bytes)));
    std::ranges::transform(bytes, elements_of<float>(input).begin(),
                           [](uint8_t byte) { return static_cast<float>(byte) / 255; });
  }

 private:
  std::shared_ptr<const SampleSource> source_;
  SourceInfo info_;
};

}  // namespace

std::shared_ptr<const SampleSource> as_floats(std::shared_ptr<const SampleSource> source) {
  if (source->info().spec.input.dtype != DType::u8) return source;
  return std::make_shared<FloatSource>(std::move(source));
}

}  // namespace lockstep
