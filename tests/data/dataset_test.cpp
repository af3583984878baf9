#include <cmath>
#include <numeric>
#include <set>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

/// Each sample's input is its id.
template <typename Label>
std::string numbered(const DataFolder& folder, const std::vector<Label>& labels, const std::string& name = "train") {
  std::vector<int32_t> ids(labels.size());
  std::iota(ids.begin(), ids.end(), 0);
  const std::string shape = fmt::format("({},)", labels.size());
  return folder.source(name, "npy", npy_file("<i4", shape, bytes_of(ids)),
                       npy_file(std::is_integral_v<Label> ? "<i4" : "<f4", shape, bytes_of(labels)));
}

Dataset with_labels(const std::vector<int32_t>& labels) {
  const DataFolder folder;
  return folder.open(numbered(folder, labels)).train;
}

std::vector<int32_t> sorted_classes(const std::vector<int>& counts) {
  std::vector<int32_t> labels;
  for (int32_t label = 0; label < std::ssize(counts); ++label) labels.insert(labels.end(), counts[label], label);
  return labels;
}

TEST_CASE("the summary of class labels counts each class") {
  const Dataset dataset = with_labels({5, 0, 5, 2});
  CHECK(dataset.classes() == 6);
  CHECK(dataset.targets().class_counts == std::vector<int64_t>{1, 0, 1, 0, 0, 2});
}

TEST_CASE("the variance of values is that of the finite ones, each about its own column's mean") {
  const std::string targets = npy_file("<f4", "(3, 2)", bytes_of<float>({1e7F - 1, NAN, 1e7F + 1, 3, INFINITY, -3}));
  const Dataset dataset = DataFolder().open_files("npy", targets, targets, test::value_targets);
  CHECK(dataset.targets().variance == Approx((1 + 9) / 2.0));
  CHECK(std::isnan(contents_of(dataset).inputs[1]));
  CHECK(std::isnan(contents_of(dataset).values[1]));
}

double variance_of(const std::vector<float>& values, int columns = 1) {
  const std::string shape = fmt::format("({}, {})", std::ssize(values) / columns, columns);
  const std::string targets = npy_file("<f4", shape, bytes_of(values));
  return DataFolder().open_files("npy", targets, targets, test::value_targets).targets().variance;
}

TEST_CASE("a few outliers are left out of the variance") {
  std::vector<float> values{1e3F, -1e30F};
  for (int pair = 0; pair < 20; ++pair) values.insert(values.end(), {3, -3});
  CHECK(variance_of(values) == Approx(9));
}

TEST_CASE("a mistyped target is an outlier and can be clipped, but ten costly ones are data") {
  std::vector<float> values{1e9F};
  for (int pair = 0; pair < 100; ++pair) values.insert(values.end(), {1001, 999});
  values.resize(211, 6000);
  const std::string targets = npy_file("<f4", "(211, 1)", bytes_of(values));
  const Dataset dataset = DataFolder().open_files("npy", targets, targets, test::value_targets);
  CHECK(dataset.targets().outliers.sample_ids == std::vector<int64_t>{0});
  CHECK(dataset.targets().outliers.farthest == 1e9);
  CHECK(contents_of(dataset).values == values);
  values[0] = 6000;
  CHECK(contents_of(dataset.with_outliers_clipped()).values == values);
}

TEST_CASE("a heavy tail, rare values among zeros and a column of another scale are no outliers") {
  std::vector<float> tail{30, -30, 900, -900};
  tail.resize(52, 1);
  tail.resize(100, -1);
  CHECK(variance_of(tail) == Approx(((2 * 900 * 900) + (2 * 30 * 30) + 96) / 100.0));

  std::vector<float> rare{1000, -1000};
  rare.resize(100, 0);
  CHECK(variance_of(rare) == Approx(2e6 / 100));

  std::vector<float> two_rows(40, 1);
  two_rows[0] = 1000;
  two_rows[20] = -1000;
  CHECK(variance_of(two_rows, 20) == Approx(1e6 / 20));
}

TEST_CASE("a label outside the model's classes is refused with a sample that has it") {
  CHECK_NOTHROW(with_labels({0, 2, 1}).check_labels(3));
  CHECK_THAT(error_of([] { with_labels({0, 1, 7, 7}).check_labels(3); }),
             ContainsSubstring("train-labels: sample 2 has the label 7") && ContainsSubstring("8 outputs"));
  CHECK_THAT(error_of([] { with_labels({1, -1}).check_labels(3); }), ContainsSubstring("sample 1 has the label -1"));
  CHECK_THAT(error_of([] { with_labels({1, 3, 2}).check_labels(3); }), ContainsSubstring("from 1 to 3, but classes"));
}

TEST_CASE("the fingerprint follows the inputs, the labels and the shape, and not the path") {
  const auto fingerprint = [](const std::string& inputs, const std::string& labels) {
    return DataFolder().open_files("idx", inputs, idx_file({1}, labels)).fingerprint();
  };
  const uint64_t original = fingerprint(idx_file({1, 2, 2}, "abcd"), "\1");
  CHECK(fingerprint(idx_file({1, 2, 2}, "abcd"), "\1") == original);
  CHECK(fingerprint(idx_file({1, 2, 2}, "abce"), "\1") != original);
  CHECK(fingerprint(idx_file({1, 2, 2}, "abcd"), "\2") != original);
  CHECK(fingerprint(idx_file({1, 4, 1}, "abcd"), "\1") != original);
  CHECK(fingerprint(idx_file({1, 2, 2}, "abcd", 0x09), "\1") != original);
}

TEST_CASE("a holdout splits the samples, and both parts keep their ids") {
  const DataFolder folder;
  const DataSets sets = folder.open(numbered(folder, sorted_classes({70, 20, 10})) + R"(, "holdout": 0.3)");
  std::multiset<int64_t> ids;
  for (const Contents& part : {contents_of(sets.train), contents_of(*sets.eval)}) {
    CHECK(part.inputs == std::vector<float>(part.ids.begin(), part.ids.end()));
    ids.insert(part.ids.begin(), part.ids.end());
  }
  std::vector<int64_t> all(100);
  std::iota(all.begin(), all.end(), 0);
  CHECK(std::vector(ids.begin(), ids.end()) == all);
  CHECK(sets.train.fingerprint() != sets.eval->fingerprint());
}

TEST_CASE("a holdout takes its share of each class, and leaves each a sample") {
  const DataFolder folder;
  const auto held_out = [&](const std::vector<int>& counts, double fraction) {
    const std::string keys = fmt::format(R"({}, "holdout": {})", numbered(folder, sorted_classes(counts)), fraction);
    return contents_of(*folder.open(keys).eval).labels;
  };
  CHECK(held_out({980, 10, 10}, 0.1) == sorted_classes({98, 1, 1}));
  CHECK(held_out({1, 10, 2}, 0.9) == sorted_classes({0, 9, 1}));
  CHECK(held_out(std::vector(50, 4), 0.1).size() == 20);
  CHECK_THAT(error_of([&] { held_out({2, 2}, 0.01); }), ContainsSubstring("none of the 4 samples"));
}

TEST_CASE("a holdout depends on the seed alone, and favours no sample") {
  const DataFolder folder;
  const std::string keys = numbered(folder, std::vector<float>(10, 0.5F)) + R"(, "holdout": 0.3)";
  const auto held_out = [&](uint64_t seed) {
    return contents_of(*folder.open(keys, test::value_targets, seed).eval).ids;
  };
  CHECK(held_out(1) == held_out(1));
  std::vector<int> counts(10);
  for (uint64_t seed = 0; seed < 500; ++seed) {
    for (const int64_t id : held_out(seed)) ++counts[id];
  }
  for (const int count : counts) CHECK(count == Approx(150).margin(4 * std::sqrt(500 * 0.3 * 0.7)));
}

TEST_CASE("normalisation takes a value for each channel or one for all, and applies to evaluation too") {
  const DataFolder folder;
  const std::string inputs = npy_file("<f4", "(1, 2, 2)", bytes_of<float>({1, 3, 10, 30}));
  const std::string label = npy_file("|u1", "(1,)", "\1");
  const std::string sources =
      folder.source("train", "npy", inputs, label) + "," + folder.source("eval", "npy", inputs, label);
  const auto normalized = [&](const std::string& keys) {
    const DataSets sets = folder.open(sources + R"(, "normalize": {)" + keys + "}");
    CHECK(contents_of(sets.train).inputs == contents_of(*sets.eval).inputs);
    return contents_of(sets.train).inputs;
  };
  CHECK(normalized(R"("mean": [2, 20], "std": [1, 5])") == std::vector<float>{-1, 1, -2, 2});
  CHECK(normalized(R"("mean": [2, 20], "std": 2)") == std::vector<float>{-0.5F, 0.5F, -5, 5});
  CHECK(normalized(R"("mean": [1], "std": [2])") == std::vector<float>{0, 1, 4.5F, 14.5F});
  CHECK_THAT(error_of([&] { normalized(R"("mean": 0, "std": [1, 1, 1])"); }),
             ContainsSubstring(R"("data.normalize.std" has 3 values)") && ContainsSubstring("2 channels"));
}

TEST_CASE("evaluation data of another shape is refused with both shapes") {
  const DataFolder folder;
  const std::string wide = npy_file("|u1", "(1, 3)", "abc");
  const std::string narrow = npy_file("|u1", "(1, 2)", "ab");
  const std::string train = folder.source("train", "npy", wide, wide) + ",";
  const auto refusal = [&](const std::string& inputs, const std::string& labels) {
    return error_of([&] { folder.open(train + folder.source("eval", "npy", inputs, labels), test::value_targets); });
  };
  CHECK_THAT(refusal(narrow, wide), ContainsSubstring("eval-inputs has the shape [2]") && ContainsSubstring("has [3]"));
  CHECK_THAT(refusal(wide, narrow), ContainsSubstring("eval-labels has the shape [2]"));
}

}  // namespace
}  // namespace lockstep::test
