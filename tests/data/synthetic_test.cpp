#include <cmath>
#include <numeric>
#include <set>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

DataSets generate(const std::string& keys, const TargetRequest& targets = {}, uint64_t seed = 1) {
  const std::string source = R"({"format": "synthetic", )" + keys + "}";
  return DataFolder().open(fmt::format(R"("train": {0}, "eval": {0})", source), targets, seed);
}

double mean(const std::vector<float>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double covariance(const std::vector<float>& a, const std::vector<float>& b) {
  return (std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size())) - (mean(a) * mean(b));
}

TEST_CASE("least squares finds 2 and 10 in the line task, and noise of 0.33") {
  const DataSets sets = generate(R"("task": "line", "samples": 20000)", test::value_targets);
  for (const Dataset& dataset : {sets.train, *sets.eval}) {
    const auto [ids, x, labels, y] = contents_of(dataset);
    const double slope = covariance(x, y) / covariance(x, x);
    CHECK(slope == Approx(2).margin(0.01));
    CHECK(mean(y) - (slope * mean(x)) == Approx(10).margin(0.01));
    CHECK(std::sqrt(covariance(y, y) - (slope * covariance(x, y))) == Approx(0.33).margin(0.01));
    CHECK(dataset.targets().variance == Approx(4 + (0.33 * 0.33)).margin(0.15));
  }
  CHECK(contents_of(sets.train).inputs[0] != contents_of(*sets.eval).inputs[0]);
}

TEST_CASE("class means learned from the training samples classify the evaluation samples") {
  constexpr size_t width = 16;
  constexpr size_t classes = 10;
  const DataSets sets = generate(R"("samples": 500, "shape": [4, 4], "classes": 10)");
  const Contents train = contents_of(sets.train);
  const Contents eval = contents_of(*sets.eval);
  std::vector<double> means(classes * width);
  for (size_t i = 0; i < train.inputs.size(); ++i) {
    means[(train.labels[i / width] * width) + (i % width)] += train.inputs[i] / 50;
  }
  int correct = 0;
  for (size_t sample = 0; sample < eval.labels.size(); ++sample) {
    std::vector<double> distances(classes);
    for (size_t i = 0; i < means.size(); ++i) {
      distances[i / width] += std::pow(eval.inputs[(sample * width) + (i % width)] - means[i], 2);
    }
    correct += std::ranges::min_element(distances) - distances.begin() == eval.labels[sample] ? 1 : 0;
  }
  CHECK(correct >= 495);
}

TEST_CASE("synthetic inputs are standardised, and no stretch of them comes twice") {
  const DataSets sets = generate(R"("samples": 200, "shape": [784], "classes": 100)");
  std::set<std::vector<float>> stretches;
  for (const std::vector<float>& inputs : {contents_of(sets.train).inputs, contents_of(*sets.eval).inputs}) {
    CHECK(mean(inputs) == Approx(0).margin(0.02));
    CHECK(covariance(inputs, inputs) == Approx(1).margin(0.02));
    for (auto start = inputs.begin(); start != inputs.end(); start += 8) stretches.emplace(start, start + 8);
  }
  CHECK(stretches.size() == 2 * 200 * 784 / 8);
}

TEST_CASE("synthetic samples and their fingerprint follow the seed and the options") {
  const Dataset original = generate(R"("samples": 5)").train;
  const Dataset again = generate(R"("samples": 5)").train;
  const Dataset reseeded = generate(R"("samples": 5)", {}, 2).train;
  CHECK(contents_of(again).inputs == contents_of(original).inputs);
  CHECK(contents_of(reseeded).inputs != contents_of(original).inputs);
  CHECK(again.fingerprint() == original.fingerprint());
  CHECK(reseeded.fingerprint() != original.fingerprint());
  for (const char* keys : {R"("samples": 6)", R"("samples": 5, "classes": 3)", R"("samples": 5, "shape": 3)"}) {
    CHECK(generate(keys).train.fingerprint() != original.fingerprint());
  }
}

TEST_CASE("a trillion synthetic samples open without being generated") {
  const Dataset dataset = generate(R"("samples": 1e12, "classes": 4)").train;
  CHECK(dataset.size() == 1'000'000'000'000);
  CHECK(dataset.classes() == 4);
  CHECK(dataset.targets().class_counts == std::vector<int64_t>(4, 250000));
}

TEST_CASE("a synthetic task is refused under the wrong loss") {
  CHECK_THAT(error_of([] { generate(R"("task": "line")"); }), ContainsSubstring(R"(Set "loss.type" to "mse")"));
  CHECK_THAT(error_of([] { generate(R"("task": "classes")", test::value_targets); }),
             ContainsSubstring("cross_entropy"));
}

}  // namespace
}  // namespace lockstep::test
