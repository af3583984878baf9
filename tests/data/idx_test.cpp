#include <sys/stat.h>

#include <cmath>
#include <numeric>

#include "data/fixtures.hpp"
#include "support/catch.hpp"
#include "support/downloads.hpp"

namespace lockstep::test {
namespace {

const std::string images = idx_file({2, 1, 3}, bytes_of<uint8_t>({0, 51, 255, 102, 153, 204}));
const std::string two_labels = idx_file({2}, "\3\1");

TEST_CASE("idx bytes become 0 to 1, and images get a channel axis") {
  const Dataset dataset = DataFolder().open_files("idx", images, two_labels);
  CHECK(dataset.spec() == input_and_target({{1, 1, 3}, DType::u8}, {{}, DType::i32}));
  CHECK(contents_of(dataset).inputs == std::vector<float>{0, 0.2F, 1, 0.4F, 0.6F, 0.8F});
  CHECK(contents_of(dataset).labels == std::vector{3, 1});
}

TEST_CASE("idx's other element types are big-endian and keep their values") {
  const auto [type, elements] = GENERATE(table<char, std::string>({
      {0x09, bytes_of<int8_t>({-3, 100})},
      {0x0B, bytes_of<int16_t>({-3, 100}, std::endian::big)},
      {0x0C, bytes_of<int32_t>({-3, 100}, std::endian::big)},
      {0x0D, bytes_of<float>({-3, 100}, std::endian::big)},
      {0x0E, bytes_of<double>({-3, 100}, std::endian::big)},
  }));
  CHECK(contents_of(DataFolder().open_files("idx", idx_file({2}, elements, type), two_labels)).inputs ==
        std::vector<float>{-3, 100});
}

TEST_CASE("a gzipped file, in one member or several, gives the same samples and fingerprint") {
  std::string pixels(300'000, '\0');
  std::iota(pixels.begin(), pixels.end(), '\0');
  const std::string large = idx_file({2, 500, 300}, pixels);
  const std::string packed =
      GENERATE(false, true) ? gzipped(large) : gzipped(large.substr(0, 9)) + gzipped(large.substr(9));
  const Dataset plain = DataFolder().open_files("idx", large, two_labels);
  const Dataset unpacked = DataFolder().open_files("idx", packed, gzipped(two_labels));
  CHECK((contents_of(unpacked).inputs == contents_of(plain).inputs));
  CHECK(unpacked.fingerprint() == plain.fingerprint());
}

TEST_CASE("a bad idx file is refused with its name and the cause") {
  std::string wrong_checksum = gzipped(images);
  wrong_checksum[wrong_checksum.size() - 8] ^= 1;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {gzipped(""), "is empty"},
      {images.substr(0, 10), "is cut short: it ends within its header"},
      {images.substr(0, images.size() - 1), "takes 6 bytes after the header, but it has 5 bytes"},
      {images + "xy", "has 2 stray bytes after its array"},
      {idx_file({0, 28, 28}, ""), "holds no data"},
      {idx_file({}, "x"), "holds a single number"},
      {idx_file({UINT32_MAX, 1000}, "x"), "is cut short"},
      {idx_file({1U << 16U, 1U << 16U, 1U << 16U, 1U << 16U}, ""), "which no file could hold"},
      {idx_file({2}, "xy", 0x0A), "is not an idx file"},
      {npy_file("|u1", "(2,)", "xy"), R"(Set "format" to "npy")"},
      {"<!DOCTYPE html>", "looks like a web page"},
      {gzipped(images).substr(0, 20), "its gzip stream has no end"},
      {gzipped(images) + "x", "1 stray byte after its gzip stream"},
      {wrong_checksum, "is a damaged gzip file: incorrect data check"},
      {gzipped(gzipped(images)), "gzipped twice"},
      {idx_file({3}, "xyz"), "train-labels has 2 labels"},
  };
  const DataFolder folder;
  for (const auto& [content, cause] : cases) {
    CHECK_THAT(folder.refusal("idx", content, two_labels),
               ContainsSubstring("train-inputs") && ContainsSubstring(cause));
  }
}

TEST_CASE("swapped inputs and labels are called that") {
  CHECK_THAT(DataFolder().refusal("idx", two_labels, images), ContainsSubstring("seem to be swapped"));
}

TEST_CASE("a folder or a pipe in place of a file is refused, not waited for") {
  const DataFolder folder;
  REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
  CHECK_THAT(error_of([&] { folder.open(R"("train": {"format": "idx", "inputs": "pipe", "labels": "pipe"})"); }),
             ContainsSubstring("is a pipe"));
  CHECK_THAT(error_of([&] { folder.open(R"("train": {"format": "idx", "inputs": ".", "labels": "."})"); }),
             ContainsSubstring("is a folder"));
}

TEST_CASE("Fashion-MNIST's test set has its published size, balance and brightness") {
  const std::string prefix = "/usr/share/datasets/fashion-mnist/t10k";
  if (!std::filesystem::exists(prefix + "-images-idx3-ubyte.gz")) {
    test::not_downloaded("Fashion-MNIST (Debian's dataset-fashion-mnist)");
    return;
  }
  const std::string source = fmt::format(
      R"("train": {{"format": "idx", "inputs": "{0}-images-idx3-ubyte.gz", "labels": "{0}-labels-idx1-ubyte.gz"}})",
      prefix);
  const Dataset dataset = DataFolder().open(source).train;
  CHECK(dataset.size() == 10'000);
  CHECK(dataset.spec().input().shape == Shape{1, 28, 28});
  CHECK(dataset.classes() == 10);
  CHECK(dataset.targets().class_counts == std::vector<int64_t>(10, 1000));
  const std::vector<float> pixels = contents_of(dataset).inputs;
  CHECK(std::accumulate(pixels.begin(), pixels.end(), 0.0) / pixels.size() == Approx(0.286).margin(0.002));
}

}  // namespace
}  // namespace lockstep::test
