#include "data/augment/augment.hpp"

#include <algorithm>
#include <cstring>

#include "data/augment/filter.hpp"
#include "data/pipeline/transformed_source.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// Dropout's streams are numbered by layer, from 0.
constexpr uint64_t augmentation_stream = uint64_t{1} << 62U;

/// An image's channels, one after another.
template <typename Value>
struct Planes {
  std::span<Value> values;
  ImageSize size;

  int64_t count() const { return std::ssize(values) / size.pixels(); }
  std::span<Value> row(int64_t plane, int64_t y) const {
    return values.subspan(((plane * size.height) + y) * size.width, size.width);
  }
};

template <typename Value>
void apply(const RandomCrop& crop, uint64_t key, const Planes<Value>& image) {
  const auto [height, width] = image.size;
  const auto offset = [&](uint64_t draw) {
    return static_cast<int64_t>(random_bits(key, draw) % ((2 * crop.padding) + 1)) - crop.padding;
  };
  const int64_t down = offset(0);
  const int64_t right = std::clamp(offset(1), -width, width);
  for (int64_t plane = 0; plane < image.count(); ++plane) {
    for (int64_t i = 0; i < height; ++i) {
      const int64_t y = down >= 0 ? i : height - 1 - i;  // In the order that reads each row before it is written.
      const std::span<Value> row = image.row(plane, y);
      const int64_t kept = y + down >= 0 && y + down < height ? width - std::abs(right) : 0;
      const int64_t start = std::max<int64_t>(-right, 0);
      if (kept > 0) std::memmove(&row[start], &image.row(plane, y + down)[start + right], kept * sizeof(Value));
      std::ranges::fill(row.first(start), Value{0});
      std::ranges::fill(row.subspan(start + kept), Value{0});
    }
  }
}

template <typename Value>
void apply(const HorizontalFlip& flip, uint64_t key, const Planes<Value>& image) {
  if (random_uniform(key, 0) >= flip.p) return;
  for (int64_t y = 0; y < image.count() * image.size.height; ++y) std::ranges::reverse(image.row(0, y));
}

float weighted_sum(const AxisFilter::Taps& taps, const float* values, int64_t step) {
  double sum = 0;
  for (int64_t tap = 0; tap < std::ssize(taps.weights); ++tap) {
    sum += taps.weights[tap] * values[(taps.first + tap) * step];
  }
  return static_cast<float>(sum);
}

void apply(const RandomResizedCrop& /*crop*/, uint64_t /*key*/, const Planes<uint8_t>& /*image*/) {
  expect(false, "a sample that is resized holds floats");
}

void apply(const RandomResizedCrop& crop, uint64_t key, const Planes<float>& image) {
  const auto [height, width] = image.size;
  const View view = random_view(image.size, crop, key, image.size);
  const AxisFilter rows(view.rows, Interpolation::bilinear);
  const AxisFilter columns(view.columns, Interpolation::bilinear);
  std::vector<float> widened(rows.used().length * width);
  for (int64_t plane = 0; plane < image.count(); ++plane) {
    for (int64_t y = 0; y < rows.used().length; ++y) {
      const float* from = &image.row(plane, rows.used().first + y)[columns.used().first];
      for (int64_t x = 0; x < width; ++x) widened[(y * width) + x] = weighted_sum(columns.taps(x), from, 1);
    }
    for (int64_t y = 0; y < height; ++y) {
      const AxisFilter::Taps taps = rows.taps(y);
      for (int64_t x = 0; x < width; ++x) image.row(plane, y)[x] = weighted_sum(taps, &widened[x], width);
    }
  }
}

template <typename Value>
class AugmentedSource : public TransformedSource {
 public:
  AugmentedSource(std::shared_ptr<const SampleSource> plain, std::vector<Augmentation> steps, ImageSize size)
      : TransformedSource(std::move(plain)), steps_(std::move(steps)), size_(size) {}

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    source().read(id, key, fields);
    const Planes<Value> image{.values = elements_of<Value>(fields.front()), .size = size_};
    for (size_t position = 0; key && position < steps_.size(); ++position) {
      if (position == info().own_augmentation) continue;
      std::visit([&](const auto& step) { apply(step, augmentation_key(*key, position), image); },
                 steps_[position].step);
    }
  }

 private:
  std::vector<Augmentation> steps_;
  ImageSize size_;
};

ImageSize image_size_of(const SourceInfo& info) {
  const Shape& shape = info.spec.input().shape;
  if (info.spec.input().dtype == DType::i32 || shape.size() < 2 || shape.size() > 3) {
    refuse(
        "\"data.augment\" needs images, of the shape [channels, height, width], but a sample of {} is {}.\n"
        "  Reshape the data, or remove \"data.augment\".",
        info.inputs_name, to_string(info.spec.input()));
  }
  constexpr int64_t most_channels = 4;
  if (shape.size() == 3 && shape[0] == shape[1] && shape[0] > most_channels && shape[2] <= most_channels) {
    refuse(
        "a sample of {} has the shape {}, with its channels last, so \"data.augment\" would mix them.\n"
        "  Save images.transpose(0, 3, 1, 2).",
        info.inputs_name, to_string(shape));
  }
  return {.height = shape[shape.size() - 2], .width = shape.back()};
}

}  // namespace

uint64_t augmentation_key(uint64_t sample_key, size_t position) {
  return random_bits(sample_key, augmentation_stream + position);
}

bool keeps_bytes(const std::vector<Augmentation>& steps, const SourceInfo& source) {
  for (size_t position = 0; position < steps.size(); ++position) {
    const bool resizes = std::holds_alternative<RandomResizedCrop>(steps[position].step);
    if (resizes && position != source.own_augmentation) return false;
  }
  return true;
}

std::shared_ptr<const SampleSource> augmented(std::shared_ptr<const SampleSource> source,
                                              std::vector<Augmentation> steps) {
  const ImageSize size = image_size_of(source->info());
  const Shape own{size.height, size.width};
  for (size_t position = 0; position < steps.size(); ++position) {
    if (steps[position].size.empty() || steps[position].size == own) continue;
    refuse(
        "\"data.augment[{}].size\" is {}, but the images of {} are {}.\n"
        "  Remove it: training and evaluation take the same size.",
        position, to_string(steps[position].size), source->info().inputs_name, to_string(own));
  }
  if (source->info().spec.input().dtype == DType::u8) {
    return std::make_shared<AugmentedSource<uint8_t>>(std::move(source), std::move(steps), size);
  }
  return std::make_shared<AugmentedSource<float>>(std::move(source), std::move(steps), size);
}

}  // namespace lockstep
