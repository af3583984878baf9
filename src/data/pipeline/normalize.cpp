#include "data/pipeline/normalize.hpp"

#include <algorithm>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

void check_length(const std::vector<double>& values, std::string_view key, const SourceInfo& info) {
  const Shape& shape = info.spec.input.shape;
  if (values.size() == 1 || std::ssize(values) == shape.front()) return;
  refuse(
      "\"data.normalize.{}\" has {}, but a sample of {} has the shape {}, and so {}.\n"
      "  Give one value for each channel, or one for all. Channels must be a sample's first axis.",
      key, count_of(std::ssize(values), "value"), info.inputs_name, to_string(shape),
      count_of(shape.front(), "channel"));
}

class NormalizedSource : public SampleSource {
 public:
  NormalizedSource(std::shared_ptr<const SampleSource> source, const Normalization& normalization)
      : source_(std::move(source)) {
    const auto& [means, deviations] = normalization;
    for (size_t channel = 0; channel < std::max(means.size(), deviations.size()); ++channel) {
      channels_.push_back({.mean = static_cast<float>(means[channel % means.size()]),
                           .deviation = static_cast<float>(deviations[channel % deviations.size()])});
    }
  }

  const SourceInfo& info() const override { return source_->info(); }
  void read_target(int64_t id, std::span<std::byte> target) const override { source_->read_target(id, target); }
  std::string place_of(int64_t id) const override { return source_->place_of(id); }
  void check_unchanged() const override { source_->check_unchanged(); }

  void read_input(int64_t id, SampleKey key, std::span<std::byte> bytes) const override {
    source_->read_input(id, key, bytes);
    std::span<float> input = elements_of<float>(bytes);
    const size_t length = input.size() / channels_.size();
    for (const auto [mean, deviation] : channels_) {
      for (float& value : input.first(length)) value = (value - mean) / deviation;
      input = input.subspan(length);
    }
  }

 private:
  struct Channel {
    float mean;
    float deviation;
  };

  std::shared_ptr<const SampleSource> source_;
  std::vector<Channel> channels_;
};

}  // namespace

std::shared_ptr<const SampleSource> normalized(std::shared_ptr<const SampleSource> source,
                                               const Normalization& normalization) {
  if (source->info().spec.input.dtype == DType::i32) {
    refuse("the samples of {} are ids, which cannot be normalised.\n  Remove \"data.normalize\".",
           source->info().inputs_name);
  }
  check_length(normalization.mean, "mean", source->info());
  check_length(normalization.std, "std", source->info());
  if (source->info().spec.input.dtype == DType::u8) return source;
  return std::make_shared<NormalizedSource>(std::move(source), normalization);
}

}  // namespace lockstep
