#include "data/augment/augment.hpp"

#include <algorithm>
#include <cstring>

#include "data/augment/filter.hpp"
#include "data/augment/moved_fields.hpp"
#include "data/pipeline/transformed_source.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// Dropout's streams are numbered by layer, from 0.
constexpr uint64_t augmentation_stream = uint64_t{1} << 62U;

/// The channels of an image or a mask, one after another.
template <typename Value>
struct Planes {
  std::span<Value> values;
  ImageSize size;
  Value padding{};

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
      std::ranges::fill(row.first(start), image.padding);
      std::ranges::fill(row.subspan(start + kept), image.padding);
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

// Classes cannot be blended, so each pixel takes the label under its centre, as with Pillow's NEAREST.
void apply(const RandomResizedCrop& crop, uint64_t key, const Planes<int32_t>& mask) {
  const auto [height, width] = mask.size;
  const View view = random_view(mask.size, crop, key, mask.size);
  const auto nearest = [](const AxisView& axis, int64_t place) {
    return axis.crop.first + (((2 * place) + 1) * axis.crop.length / (2 * axis.resized));
  };
  std::vector<int32_t> labels(mask.values.begin(), mask.values.end());
  const Planes<int32_t> original{.values = labels, .size = mask.size};
  for (int64_t plane = 0; plane < mask.count(); ++plane) {
    for (int64_t y = 0; y < height; ++y) {
      const std::span<const int32_t> from = original.row(plane, nearest(view.rows, y));
      for (int64_t x = 0; x < width; ++x) mask.row(plane, y)[x] = from[nearest(view.columns, x)];
    }
  }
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

/// A step's draw depends only on its key and the size, so all fields move alike.
class AugmentedSource : public TransformedSource {
 public:
  AugmentedSource(std::shared_ptr<const SampleSource> plain, std::vector<Augmentation> steps, MovedFields moved,
                  int32_t padding_label)
      : TransformedSource(std::move(plain)),
        steps_(std::move(steps)),
        moved_(std::move(moved)),
        padding_label_(padding_label) {}

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    source().read(id, key, fields);
    if (!key) return;
    for (const size_t field : moved_.fields) {
      const DType type = info().spec.fields[field].type.dtype;
      if (type == DType::u8) apply_steps<uint8_t>(*key, fields[field], 0);
      if (type == DType::f32) apply_steps<float>(*key, fields[field], 0);
      if (type == DType::i32) apply_steps<int32_t>(*key, fields[field], padding_label_);
    }
  }

 private:
  template <typename Value>
  void apply_steps(uint64_t key, std::span<std::byte> field, Value padding) const {
    const Planes<Value> planes{.values = elements_of<Value>(field), .size = moved_.size, .padding = padding};
    for (size_t position = 0; position < steps_.size(); ++position) {
      if (position == info().own_augmentation) continue;
      std::visit([&](const auto& step) { apply(step, augmentation_key(key, position), planes); },
                 steps_[position].step);
    }
  }

  std::vector<Augmentation> steps_;
  MovedFields moved_;
  int32_t padding_label_;
};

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
                                              std::vector<Augmentation> steps, int32_t padding_label) {
  MovedFields moved = find_moved_fields(source->info());
  const Shape own{moved.size.height, moved.size.width};
  for (size_t position = 0; position < steps.size(); ++position) {
    if (steps[position].size.empty() || steps[position].size == own) continue;
    refuse(
        "\"data.augment[{}].size\" is {}, but the images of {} are {}.\n"
        "  Remove it: training and evaluation take the same size.",
        position, to_string(steps[position].size), source->info().name_of(moved.image), to_string(own));
  }
  return std::make_shared<AugmentedSource>(std::move(source), std::move(steps), std::move(moved), padding_label);
}

}  // namespace lockstep
