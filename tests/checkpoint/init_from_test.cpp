#include "lockstep/checkpoint/init_from.hpp"

#include <cmath>

#include "fixtures.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

using test::floats;
using test::Names;

std::vector<HostTensor> new_model() { return {floats("0.weight", {1, 2}, {1, 2}), floats("0.bias", {1}, {3})}; }

InitReport init_with(const std::vector<HostTensor>& file, std::vector<HostTensor>& model, const InitRules& rules = {}) {
  const test::TemporaryFolder folder;
  write_safetensors(folder.path() / "w", file);
  StateDict weights = model;
  InitReport report = init_from(folder.path() / "w", weights, rules);
  model = weights.load();
  return report;
}

std::string refusal_of(const std::vector<HostTensor>& file) {
  std::vector<HostTensor> model = new_model();
  std::string message = test::error_of([&] { init_with(file, model); });
  CHECK(model == new_model());
  return message;
}

HostTensor f64_bias(double value) {
  HostTensor bias = HostTensor::zeros("0.bias", {.shape = {1}, .dtype = DType::f64});
  bias.values<double>()[0] = value;
  return bias;
}

TEST_CASE("init_from fills the tensors that match, and warns of the rest") {
  std::vector<HostTensor> model = new_model();
  const InitReport report = init_with({floats("head", {1}, {9}), f64_bias(0.1)}, model);
  CHECK(model == std::vector{floats("0.weight", {1, 2}, {1, 2}), floats("0.bias", {1}, {0.1F})});
  CHECK(report.loaded == Names{"0.bias"});
  CHECK(report.missing == Names{"0.weight"});
  CHECK(report.unused == Names{"head"});
  CHECK(describe(report, "w").warning);
  CHECK_THAT(describe(report, "w").text, ContainsSubstring("\"0.weight\"") && ContainsSubstring("\"head\""));
  CHECK_FALSE(describe(init_with(new_model(), model), "w").warning);
}

TEST_CASE("init_from sees through the prefixes of PyTorch's wrappers, and prefers an exact name") {
  std::vector<HostTensor> model = new_model();
  const InitReport report = init_with({floats("module._orig_mod.0.weight", {1, 2}, {7, 8}),
                                       floats("module.0.bias", {1}, {5}), floats("0.bias", {1}, {9})},
                                      model);
  CHECK(model == std::vector{floats("0.weight", {1, 2}, {7, 8}), floats("0.bias", {1}, {9})});
  CHECK(report.unused == Names{"module.0.bias"});
}

TEST_CASE("only a whole head of another count of outputs starts fresh") {
  const HostTensor body = floats("body", {1}, {9});
  const HostTensor wider = floats("0.weight", {2, 2}, {9, 9, 9, 9});
  const InitRules rules{.head = {"0.weight", "0.bias"}};
  std::vector<HostTensor> model = new_model();
  model.push_back(floats("body", {1}, {0}));
  const auto refusal = [&](const std::vector<HostTensor>& file) {
    return test::error_of([&] { init_with(file, model, rules); });
  };
  CHECK_THAT(refusal({body, wider, floats("0.bias", {1}, {9})}), ContainsSubstring("[2, 2] in the file"));
  CHECK_THAT(refusal({body, floats("0.weight", {2, 1}, {9, 9})}), ContainsSubstring("[2, 1] in the file"));

  const InitReport report = init_with({body, wider, floats("0.bias", {2}, {9, 9})}, model, rules);
  CHECK(model == std::vector{new_model()[0], new_model()[1], body});
  CHECK_THAT(describe(report, "w").text, ContainsSubstring("starts fresh") && ContainsSubstring("[2, 2]"));
}

TEST_CASE("a tied tensor loads under either name, but not from two that differ") {
  const InitRules rules{.aliases = {{"0.bias", {"twin"}}}};
  std::vector<HostTensor> model = new_model();
  CHECK(init_with({floats("twin", {1}, {9})}, model, rules).loaded == Names{"0.bias"});
  CHECK(model[1] == floats("0.bias", {1}, {9}));
  CHECK(init_with({floats("0.bias", {1}, {9}), floats("twin", {1}, {9})}, model, rules).unused.empty());
  CHECK_THAT(test::error_of([&] { init_with({floats("0.bias", {1}, {9}), floats("twin", {1}, {8})}, model, rules); }),
             ContainsSubstring("are tied in the model, but differ"));
}

TEST_CASE("init_from shows both shapes of a tensor that does not fit") {
  CHECK_THAT(refusal_of({floats("0.bias", {1}, {9}), floats("0.weight", {2, 1}, {9, 9})}),
             ContainsSubstring("\"0.weight\" is [2, 1] in the file, but [1, 2] in the model"));
}

TEST_CASE("init_from refuses a file that matches nothing, and shows both sets of names") {
  CHECK_THAT(refusal_of({floats("body.0.bias", {1}, {9})}),
             ContainsSubstring("\"body.0.bias\"") && ContainsSubstring("\"0.weight\" and \"0.bias\""));
}

TEST_CASE("init_from refuses values that are no finite weights") {
  CHECK_THAT(refusal_of({floats("0.bias", {1}, {NAN})}), ContainsSubstring("\"0.bias\" holds NaN"));
  CHECK_THAT(refusal_of({f64_bias(1e300)}), ContainsSubstring("infinite"));
  CHECK_THAT(refusal_of({HostTensor::zeros("0.bias", {.shape = {1}, .dtype = DType::i32})}), ContainsSubstring("i32"));
}

}  // namespace
}  // namespace lockstep
