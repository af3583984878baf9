#include <algorithm>
#include <numeric>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

DataSets open_labels(const test::DataFolder& folder, const std::vector<int32_t>& labels, int64_t ignore_index,
                     const std::string& keys = "") {
  std::vector<float> inputs(labels.size());
  std::iota(inputs.begin(), inputs.end(), 0.5F);
  const std::string shape = fmt::format("({},)", labels.size());
  const std::string source = folder.source("train", "npy", test::npy_file("<f4", shape, test::bytes_of(inputs)),
                                           test::npy_file("<i4", shape, test::bytes_of(labels)));
  return folder.open(source + keys, {.ignore_index = ignore_index});
}

TEST_CASE("an ignored label is no class, and passes the checks against a model") {
  const test::DataFolder folder;
  for (const int32_t ignored : {-100, -1, 255}) {
    const std::vector<int32_t> labels{ignored, 1, 0, ignored, 1};
    const Dataset dataset = open_labels(folder, labels, ignored).train;
    CHECK(dataset.classes() == 2);
    CHECK(dataset.targets().class_counts == std::vector<int64_t>{1, 2});
    CHECK(dataset.targets().ignored == 2);
    dataset.check_labels(2);
    CHECK(test::contents_of(dataset.within({.targets = 2})).labels == labels);
  }
}

TEST_CASE("a label that looks like a mark for no class is refused with the setting that ignores it") {
  const test::DataFolder folder;
  for (const int32_t mark : {-1, 255}) {
    const Dataset dataset = open_labels(folder, {0, mark, 1}, -100).train;
    CHECK_THAT(test::error_of([&] { dataset.check_labels(2); }),
               ContainsSubstring(fmt::format("set \"loss.ignore_index\" to {}.", mark)));
  }
}

TEST_CASE("labels of only 0 and 255 are two classes to renumber, not one to ignore") {
  const test::DataFolder folder;
  const Dataset dataset = open_labels(folder, {0, 255, 0}, -100).train;
  CHECK_THAT(test::error_of([&] { dataset.check_labels(2); }), ContainsSubstring("Save labels > 0."));
}

TEST_CASE("a holdout takes its share of each class, and no sample whose label is ignored") {
  std::vector<int32_t> labels(60, -100);
  std::fill_n(labels.begin(), 10, 0);
  std::fill_n(labels.end() - 20, 20, 1);
  const test::DataFolder folder;
  const DataSets sets = open_labels(folder, labels, -100, R"(, "holdout": 0.2)");
  CHECK(test::contents_of(*sets.eval).labels == std::vector{0, 0, 1, 1, 1, 1});
}

TEST_CASE("a table's label that is written as the ignore_index is no class, and is not held out") {
  const test::DataFolder folder;
  const std::string table = R"({"format": "csv", "path": "t.csv", "label": "y"})";
  for (const int32_t mark : {-100, -1, 255}) {
    folder.write("t.csv", fmt::format("x,y\n1,{0}\n2,5\n3,7\n4,7\n5,{0}\n6,5\n", mark));
    const DataSets both = folder.open(fmt::format(R"("train": {0}, "eval": {0})", table), {.ignore_index = mark});
    CHECK(both.train.encoding().class_names == std::vector<std::string>{"5", "7"});
    CHECK(test::contents_of(both.train).labels == std::vector{mark, 0, 1, 1, mark, 0});
    CHECK(test::contents_of(*both.eval).labels == std::vector{mark, 0, 1, 1, mark, 0});
    const DataSets split = folder.open(fmt::format(R"("train": {}, "holdout": 0.5)", table), {.ignore_index = mark});
    CHECK(split.eval->targets().class_counts == std::vector<int64_t>{1, 1});
    CHECK(split.eval->size() == 2);
  }
}

TEST_CASE("a table's label is refused as the ignore_index if that is the number of another class") {
  const test::DataFolder folder;
  folder.write("t.csv", "x,y\n1,1\n2,2\n3,3\n4,4\n");
  const auto refusal = [&](int64_t mark) {
    return test::error_of(
        [&] { folder.open(R"("train": {"format": "csv", "path": "t.csv", "label": "y"})", {.ignore_index = mark}); });
  };
  CHECK_THAT(refusal(1), ContainsSubstring("set \"loss.ignore_index\" to 0"));
  CHECK_THAT(refusal(2), ContainsSubstring("give them the label -100"));
}

}  // namespace
}  // namespace lockstep
