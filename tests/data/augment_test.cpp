#include <algorithm>
#include <numeric>
#include <set>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

constexpr int32_t ignored_pixel = 255;
constexpr int64_t pixels = 24;

/// Two samples of 4 × 6 pixels, which count from 1.
template <typename T>
std::string counted_pixels() {
  std::vector<T> values(2 * pixels);
  std::iota(values.begin(), values.end(), T{1});
  return test::bytes_of(values);
}

/// Each pixel's label is its own value.
Dataset labelled_pixels(const test::DataFolder& folder, const std::string& steps, const TargetRequest& targets) {
  const std::string source =
      folder.source("train", "npy", test::npy_file("<f4", "(2, 1, 4, 6)", counted_pixels<float>()),
                    test::npy_file("<i8", "(2, 4, 6)", counted_pixels<int64_t>()));
  return folder.open(source + R"(, "augment": )" + steps, targets).train;
}

template <typename T>
std::vector<T> read_back(const Dataset& dataset, SampleKey key, size_t field) {
  SampleArrays sample(dataset.spec(), 1);
  dataset.read(0, key, sample.sample(0));
  const std::span<T> values = elements_of<T>(sample.rows(field, 0, 1));
  return {values.begin(), values.end()};
}

TEST_CASE("a mask is flipped and cropped with its image, and padded with the ignored label") {
  const test::DataFolder folder;
  const Dataset dataset =
      labelled_pixels(folder, R"([{"type": "random_crop", "padding": 2}, {"type": "horizontal_flip"}])",
                      {.ignore_index = ignored_pixel});
  std::set<std::vector<float>> seen;
  for (uint64_t key = 0; key < 40; ++key) {
    const std::vector<float> image = read_back<float>(dataset, key, 0);
    std::vector<int32_t> expected(image.begin(), image.end());
    std::ranges::replace(expected, 0, ignored_pixel);
    CHECK(read_back<int32_t>(dataset, key, 1) == expected);
    seen.insert(image);
  }
  CHECK(seen.size() > 10);
}

TEST_CASE("a resized crop gives each pixel of a mask the label that lies under its centre") {
  // The only box of that area and shape is the middle 4 × 4, and a centre at x lies on its column (x + ½) · 4 / 6.
  const test::DataFolder folder;
  const Dataset dataset =
      labelled_pixels(folder, R"([{"type": "random_resized_crop", "scale": [1, 1], "ratio": [1, 1]}])", {});
  const std::vector<int32_t> mask = read_back<int32_t>(dataset, 7, 1);
  CHECK(std::vector(mask.begin(), mask.begin() + 6) == std::vector{2, 3, 3, 4, 5, 5});
  CHECK(std::vector(mask.end() - 6, mask.end()) == std::vector{20, 21, 21, 22, 23, 23});
}

TEST_CASE("a target of values is resampled as its image is, but not normalised") {
  const test::DataFolder folder;
  const Dataset dataset = labelled_pixels(
      folder,
      R"([{"type": "random_resized_crop"}, {"type": "random_crop", "padding": 1}], "normalize": {"mean": 0, "std": 2})",
      test::value_targets);
  for (uint64_t key = 0; key < 10; ++key) {
    std::vector<float> image = read_back<float>(dataset, key, 0);
    for (float& value : image) value *= 2;
    CHECK(read_back<float>(dataset, key, 1) == image);
  }
  CHECK(read_back<float>(dataset, 0, 1) != read_back<float>(dataset, std::nullopt, 1));
}

}  // namespace
}  // namespace lockstep
