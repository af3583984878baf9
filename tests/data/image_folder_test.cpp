#include <set>

#include "data/fixtures.hpp"
#include "data/pictures.hpp"
#include "data/pipeline/workers.hpp"
#include "lockstep/data/loader.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

using Names = std::vector<std::string>;

const std::string pets = R"("train": {"format": "images", "path": "pets", "size": 1})";

std::string grey_png(char level) { return png_file({.colour = PngColour::grey, .rows = {level}}); }

/// Each sample's first value, as a byte.
std::vector<int> levels_of(const Dataset& dataset) {
  const std::vector<float> inputs = contents_of(dataset).inputs;
  std::vector<int> levels;
  for (size_t i = 0; i < inputs.size(); i += dataset.spec().input().elements())
    levels.push_back(std::lround(255 * inputs[i]));
  return levels;
}

std::string notices_of(const DataSets& sets) {
  std::string text;
  for (const Notice& notice : sets.notices) text += notice.text + '\n';
  return text;
}

struct PetFolder : DataFolder {
  PetFolder() {
    write("pets/dog/a.png", grey_png(4));
    write("pets/cat/b.PNG", grey_png(1));
    write("pets/cat/c.jpg", grey_png(2));
    write("pets/cat/a/deeper.JPEG", grey_png(3));
  }
};

TEST_CASE("each folder is a class, and hidden and stray files change nothing but the notices") {
  const PetFolder folder;
  const uint64_t clean = folder.open(pets).train.fingerprint();
  for (const char* name : {".DS_Store", "cat/._b.PNG", "cat/Thumbs.db", ".ipynb_checkpoints/a.png",
                           "__MACOSX/cat/b.png", "dog/b.webp", "cover.png", "docs/notes.txt"}) {
    folder.write(std::string("pets/") + name, "litter");
  }
  const DataSets sets = folder.open(pets);
  CHECK(sets.train.encoding().class_names == Names{"cat", "dog"});
  CHECK(levels_of(sets.train) == std::vector{1, 2, 3, 4});
  CHECK(contents_of(sets.train).labels == std::vector{0, 0, 0, 1});
  CHECK(sets.train.fingerprint() == clean);
  CHECK_THAT(notices_of(sets), ContainsSubstring("2 files not named as a JPEG or a PNG") &&
                                   ContainsSubstring("1 image outside the classes' folders: \"cover.png\"") &&
                                   ContainsSubstring("1 folder without images: \"docs\""));
  folder.write("pets/dog/a.png", grey_png(5));
  CHECK(folder.open(pets).train.fingerprint() != clean);
}

TEST_CASE("evaluation images take their labels from the training classes") {
  const PetFolder folder;
  const std::string both = pets + R"(, "eval": {"format": "images", "path": "val", "size": 1})";
  folder.write("val/dog/a.png", grey_png(9));
  CHECK(contents_of(*folder.open(both).eval).labels == std::vector{1});
  folder.write("val/cats/a.png", grey_png(9));
  CHECK_THAT(error_of([&] { folder.open(both); }),
             ContainsSubstring("has the class \"cats\", which the training data does not"));
}

TEST_CASE("a folder that is not one of classes is refused with the layout that is wanted") {
  const DataFolder folder;
  const auto refusal = [&] { return error_of([&] { folder.open(pets); }); };
  folder.write("pets/a.png", grey_png(1));
  CHECK_THAT(refusal(), ContainsSubstring("one folder of images for each class"));
  folder.write("pets/train/cat/a.png", grey_png(1));
  std::filesystem::create_directory_symlink(".", folder.path() / "pets/train/again");
  CHECK_THAT(refusal(), ContainsSubstring("Does a link lead back into it?"));
  folder.write("pets/val/cat/a.png", grey_png(1));
  CHECK_THAT(refusal(), ContainsSubstring("which would be taken for classes"));
}

TEST_CASE("corrupt images are all named, and skipping them is the same as removing them") {
  const PetFolder folder;
  const uint64_t clean = folder.open(pets).train.fingerprint();
  folder.write("pets/cat/cut.jpg", jpeg_file({}).substr(0, 650));
  folder.write("pets/dog/empty.png", "");
  CHECK_THAT(error_of([&] { folder.open(pets); }), ContainsSubstring("\"data.on_corrupt\""));
  CHECK_THAT(error_of([&] { folder.open(pets); }),
             ContainsSubstring("cat/cut.jpg is cut short") && ContainsSubstring("dog/empty.png is empty"));
  const DataSets sets = folder.open(pets + R"(, "on_corrupt": "skip")");
  CHECK_THAT(notices_of(sets),
             ContainsSubstring("cat/cut.jpg is cut short") && ContainsSubstring("dog/empty.png is empty"));
  CHECK(sets.train.fingerprint() == clean);
}

TEST_CASE("an image that turns out corrupt later has the same stand-in on any number of ranks") {
  const PetFolder folder;
  const Dataset strict = folder.open(pets).train;
  const Dataset lenient = folder.open(pets + R"(, "on_corrupt": "skip")").train;
  folder.write("pets/cat/c.jpg", "overwritten");
  const Sampler sampler({.samples = 4, .global_batch = 4, .seed = 1});
  CHECK_THAT(error_of([&] { Loader(strict, sampler, {}).fetch(1); }), ContainsSubstring("cat/c.jpg is not a JPEG"));

  for (int64_t step = 1; step <= 10; ++step) {
    std::array<std::vector<int64_t>, 2> ids;
    for (const Sharding sharding : {Sharding{0, 1}, Sharding{0, 3}, Sharding{1, 3}, Sharding{2, 3}}) {
      BatchReader reader(lenient, sampler, sharding);
      std::ranges::copy(reader.read(step).sample_ids, std::back_inserter(ids[sharding.ranks / 3]));
    }
    CHECK(ids[0] == ids[1]);
    CHECK(ids[0].size() == 4);
    CHECK(std::set(ids[0].begin(), ids[0].end()) == std::set<int64_t>{0, 2, 3});
  }
  std::filesystem::remove_all(folder.path() / "pets");
  CHECK_THAT(error_of([&] { BatchReader(lenient, sampler, {}).read(1); }), ContainsSubstring("skipping is no help"));
}

TEST_CASE("workers do each index once, and report the lowest failure whichever comes first") {
  Workers workers(4);
  for (int round = 0; round < 20; ++round) {
    std::vector<int> calls(100);
    workers.for_each(100, [&](int64_t i) { ++calls[i]; });
    REQUIRE(calls == std::vector(100, 1));
    const auto fail_from_40 = [](int64_t i) {
      if (i == 40) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (i >= 40) refuse("{}", i);
    };
    REQUIRE(error_of([&] { workers.for_each(100, fail_from_40); }) == "40");
  }
}

TEST_CASE("CIFAR-10's batches follow one another, and other files are told from them") {
  const DataFolder folder;
  const auto record = [](char label, char level) { return label + std::string(3072, level); };
  folder.write("cifar/data_batch_1.bin", record(9, 1) + record(0, 2));
  folder.write("cifar/data_batch_2.bin", gzipped(record(3, 3)));
  folder.write("cifar/test_batch.bin", record(5, 4));
  const DataSets sets =
      folder.open(R"("train": {"format": "cifar", "paths": "cifar"}, "eval": {"format": "cifar", "paths": "cifar"})");
  CHECK(sets.train.spec().input().shape == Shape{3, 32, 32});
  CHECK(levels_of(sets.train) == std::vector{1, 2, 3});
  CHECK(contents_of(sets.train).labels == std::vector{9, 0, 3});
  CHECK(levels_of(*sets.eval) == std::vector{4});

  const auto refusal = [&](const std::string& content) {
    folder.write("other", content);
    return error_of([&] { folder.open(R"("train": {"format": "cifar", "paths": ["other"]})"); });
  };
  CHECK_THAT(refusal(record(1, 1).substr(5)), ContainsSubstring("cut short"));
  CHECK_THAT(refusal(record(1, 1) + record(10, 1)), ContainsSubstring("record 1 has the label 10"));
  CHECK_THAT(refusal('\1' + record(1, 1)), ContainsSubstring("CIFAR-100"));
  CHECK_THAT(refusal("\x80\2}q"), ContainsSubstring("pickle"));
}

TEST_CASE("augmentation is refused where it cannot mean what was asked") {
  const auto refusal = [](const std::string& shape, const std::string& step) {
    const std::string keys =
        R"("train": {"format": "synthetic", "shape": )" + shape + R"(}, "augment": [)" + step + "]";
    return error_of([&] { DataFolder().open(keys); });
  };
  CHECK_THAT(refusal("[784]", R"({"type": "horizontal_flip"})"), ContainsSubstring("needs images"));
  CHECK_THAT(refusal("[32, 32, 3]", R"({"type": "horizontal_flip"})"), ContainsSubstring("channels last"));
  CHECK_THAT(refusal("[3, 8, 8]", R"({"type": "random_crop", "padding": 1, "size": 6})"),
             ContainsSubstring("\"data.augment[0].size\" is [6, 6]"));
  CHECK_THAT(refusal("[3, 8, 8]", R"({"type": "random_resized_crop", "scale": [1, 0.5]})"),
             ContainsSubstring("lower end first"));
}

}  // namespace
}  // namespace lockstep::test
