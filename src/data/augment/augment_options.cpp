#include "data/augment/augment.hpp"

namespace lockstep {
namespace {

std::vector<int64_t> read_size(const Section& step) {
  if (!step.has("size")) return {};
  return step.integers("size",
                       {.help = "the result's height and width, which must be the sample's", .length = 2, .min = 1});
}

std::array<double, 2> read_range(const Section& step, const std::string& key, const ListOption<double>& option) {
  const std::vector<double> range = step.numbers(key, option);
  if (range.size() != 2) return {1, 1};
  if (range[0] > range[1]) step.reject(key, "must have its lower end first.");
  return {range[0], range[1]};
}

Augmentation read_random_crop(const Section& step) {
  const int64_t padding =
      step.integer("padding", {.help = "the most pixels that the image moves each way", .min = 0, .max = 1 << 16});
  return {.step = RandomCrop{.padding = padding}, .size = read_size(step)};
}

Augmentation read_horizontal_flip(const Section& step) {
  return {.step = HorizontalFlip{
              .p = step.number("p", {.help = "the chance of a flip", .fallback = 0.5, .min = 0, .max = 1})}};
}

Augmentation read_random_resized_crop(const Section& step) {
  const RandomResizedCrop usual;
  const RandomResizedCrop crop{.scale = read_range(step, "scale",
                                                   {.help = "the crop's least and greatest fraction of the area",
                                                    .fallback = std::vector{usual.scale[0], usual.scale[1]},
                                                    .length = 2,
                                                    .above = 0,
                                                    .max = 1}),
                               .ratio = read_range(step, "ratio",
                                                   {.help = "the crop's least and greatest width over height",
                                                    .fallback = std::vector{usual.ratio[0], usual.ratio[1]},
                                                    .length = 2,
                                                    .min = 0.001,
                                                    .max = 1000})};
  return {.step = crop, .size = read_size(step)};
}

struct Kind {
  std::string_view name;
  Augmentation (*read)(const Section& step);
};

constexpr std::array kinds{Kind{"random_crop", read_random_crop}, Kind{"horizontal_flip", read_horizontal_flip},
                           Kind{"random_resized_crop", read_random_resized_crop}};

}  // namespace

std::vector<Augmentation> read_augmentations(const Section& data) {
  const ChoiceOption type{.help = "the kind of random change",
                          .misnomers = {{"flip", "horizontal_flip"},
                                        {"hflip", "horizontal_flip"},
                                        {"random_horizontal_flip", "horizontal_flip"},
                                        {"crop", "random_crop"}},
                          .selects_keys = true};
  std::vector<Augmentation> steps;
  for (const Section& step : data.optional_sections("augment", "random changes to each training image, in order")) {
    steps.push_back(step.choice("type", kinds, type).read(step));
  }
  return steps;
}

}  // namespace lockstep
