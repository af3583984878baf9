#include "data/pipeline/normalize.hpp"

#include <algorithm>

#include "data/pipeline/transformed_source.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

void check_length(const std::vector<double>& values, std::string_view key, const SourceInfo& info, size_t field) {
  const Shape& shape = info.spec.fields[field].type.shape;
  if (values.size() == 1 || std::ssize(values) == shape.front()) return;
  refuse(
      "\"data.normalize.{}\" has {}, but a sample of {} has the shape {}, and so {}.\n"
      "  Give one value for each channel, or one for all. Channels must be a sample's first axis.",
      key, count_of(std::ssize(values), "value"), info.name_of(field), to_string(shape),
      count_of(shape.front(), "channel"));
}

[[noreturn]] void refuse_to_normalize(const SourceInfo& info) {
  std::vector<std::string> numbers;
  for (const Field& input : info.spec.inputs()) {
    if (input.type.dtype != DType::i32) numbers.push_back(quote(input.name));
  }
  if (numbers.empty()) {
    refuse("the samples of {} are ids, which cannot be normalised.\n  Remove \"data.normalize\".", info.inputs_name);
  }
  refuse(
      "\"data.normalize\" could be meant for any of the inputs {}, since none is an image.\n"
      "  Remove it, and standardise the arrays before you save them.",
      join_words(numbers));
}

class NormalizedSource : public TransformedSource {
 public:
  NormalizedSource(std::shared_ptr<const SampleSource> plain, const Normalization& normalization,
                   std::vector<size_t> fields)
      : TransformedSource(std::move(plain)), fields_(std::move(fields)) {
    const auto& [means, deviations] = normalization;
    for (size_t channel = 0; channel < std::max(means.size(), deviations.size()); ++channel) {
      channels_.push_back({.mean = static_cast<float>(means[channel % means.size()]),
                           .deviation = static_cast<float>(deviations[channel % deviations.size()])});
    }
  }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    source().read(id, key, fields);
    for (const size_t field : fields_) {
      std::span<float> input = elements_of<float>(fields[field]);
      const size_t length = input.size() / channels_.size();
      for (const auto [mean, deviation] : channels_) {
        for (float& value : input.first(length)) value = (value - mean) / deviation;
        input = input.subspan(length);
      }
    }
  }

 private:
  struct Channel {
    float mean;
    float deviation;
  };

  std::vector<size_t> fields_;
  std::vector<Channel> channels_;
};

}  // namespace

std::vector<size_t> inputs_to_normalize(const SampleSpec& spec) {
  std::vector<size_t> images;
  std::vector<size_t> numbers;
  for (size_t field = 0; field < spec.inputs().size(); ++field) {
    if (spec.is_image(field)) images.push_back(field);
    if (spec.fields[field].type.dtype != DType::i32) numbers.push_back(field);
  }
  return numbers.size() == 1 ? numbers : images;
}

std::shared_ptr<const SampleSource> normalized(std::shared_ptr<const SampleSource> source,
                                               const Normalization& normalization) {
  const SourceInfo& info = source->info();
  std::vector<size_t> fields = inputs_to_normalize(info.spec);
  if (fields.empty()) refuse_to_normalize(info);
  for (const size_t field : fields) {
    check_length(normalization.mean, "mean", info, field);
    check_length(normalization.std, "std", info, field);
  }
  std::erase_if(fields, [&](size_t field) { return info.spec.fields[field].type.dtype == DType::u8; });
  if (fields.empty()) return source;
  return std::make_shared<NormalizedSource>(std::move(source), normalization, std::move(fields));
}

}  // namespace lockstep
