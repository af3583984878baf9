#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

const std::string synthetic = R"("train": {"format": "synthetic"})";

std::string refusal(const std::string& keys) {
  return error_of([&] { DataFolder().open(keys); });
}

TEST_CASE("a mistake in the data section is named by its full key") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", R"(missing key "data.train")"},
      {R"("train": {"format": "npy", "inputs": "absent.npy", "labels": "."})", R"("data.train.inputs" names)"},
      {R"("train": {"format": "idx", "labels": "."})", R"(missing key "data.train.inputs")"},
      {R"("train": {"format": "synthetic", "samples": 0})", R"("data.train.samples" must be)"},
      {R"("train": {"format": "synthetic", "task": "line", "shape": [2]})", R"("data.train.shape" must be [1])"},
      {R"("train": {"format": "synthetic", "task": "line", "classes": 2})", R"(unknown key "data.train.classes")"},
      {synthetic + R"(, "holdout": 1)", R"("data.holdout" must be)"},
      {synthetic + R"(, "holdout": 0.1, "eval": {"format": "synthetic"})", R"("data.holdout" cannot be used with)"},
      {synthetic + R"(, "normalize": {"mean": 0, "std": 0})", R"("data.normalize.std" must be)"},
      {synthetic + R"(, "normalize": {"mean": 0})", R"(missing key "data.normalize.std")"},
  };
  for (const auto& [keys, mistake] : cases) CHECK_THAT(refusal(keys), ContainsSubstring("net.json: " + mistake));
}

TEST_CASE("a loss that needs labels refuses data without them") {
  CHECK_THAT(refusal(R"("train": {"format": "idx", "inputs": "."})"),
             ContainsSubstring(R"("data.train.labels" is missing)"));
}

TEST_CASE("there is evaluation data only if it is asked for") {
  CHECK_FALSE(DataFolder().open(synthetic).eval);
  CHECK_FALSE(DataFolder().open(synthetic + R"(, "holdout": 0)").eval);
}

}  // namespace
}  // namespace lockstep::test
