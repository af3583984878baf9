#include <nlohmann/json.hpp>

#include "lockstep/optimizer/options.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

using Texts = std::vector<std::string>;

OptimizerOptions options_of(const std::string& json, const Texts& overrides = {}) {
  const Config config = Config::parse(R"({"optimizer": )" + json + "}", "net.json", overrides);
  OptimizerOptions options = read_optimizer_options(config.root().section("optimizer"));
  config.finish();
  return options;
}

std::vector<Parameter> two_blocks() {
  return {{.name = "h.0.fc.weight", .shape = {4, 3}},
          {.name = "h.0.fc.bias", .shape = {4}},
          {.name = "h.1.fc.weight", .shape = {3, 4}},
          {.name = "h.1.fc.bias", .shape = {3}},
          {.name = "norm.weight", .shape = {3}},
          {.name = "norm.running_mean", .shape = {3}, .role = Role::running_statistic, .learnable = false},
          {.name = "head.weight", .shape = {2, 3}, .role = Role::frozen}};
}

std::string refusal_of(const std::string& groups) {
  return test::error_of(
      [&] { check_groups(options_of(R"({"type": "sgd", "groups": )" + groups + "}"), two_blocks()); });
}

TEST_CASE("a tensor is in the first group that selects it, or else in the outer one") {
  const OptimizerOptions options = options_of(
      R"({"type": "sgd", "groups": [{"params": ["h.*", "!*.bias"], "lr": 1}, {"params": "h.1.*", "lr": 2}], "lr": 3})");
  std::vector<double> rates;
  for (const Parameter& parameter : two_blocks()) rates.push_back(options.group_of(parameter).lr);
  CHECK(rates == std::vector<double>{1, 3, 1, 2, 3, 3, 3});
}

TEST_CASE("a group takes the outer values that it lacks, but with a type of its own that type's defaults") {
  const OptimizerOptions options = options_of(R"({"type": "adamw", "lr": 0.5, "weight_decay": 0.25, "groups": [
      {"params": "a"}, {"params": "b", "weight_decay": 0}, {"params": "c", "type": "adamw"}]})");
  const auto values_of = [&](size_t group) {
    return std::pair(options.groups.at(group).lr, options.groups.at(group).optimizer.weight_decay);
  };
  CHECK(values_of(0) == std::pair(0.5, 0.25));
  CHECK(values_of(1) == std::pair(0.5, 0.0));
  CHECK(values_of(2) == std::pair(0.001, 0.01));
}

TEST_CASE("a group in a resolved config still follows the outer values") {
  const Config config = Config::parse(R"({"type": "sgd", "lr": 1, "groups": [{"params": "a", "momentum": 0.5}]})", "c");
  read_optimizer_options(config.root());
  const OptimizerOptions again = options_of(config.resolved().dump(), {"optimizer.lr=2"});
  CHECK(again.groups.front().lr == 2);
  CHECK(again.groups.front().optimizer.momentum == 0.5);
}

TEST_CASE("a group's rate is a multiple of the outer one, or of the highest if that is 0") {
  const std::string json =
      R"({"type": "sgd", "lr": 2, "groups": [{"params": "a", "lr": 8}, {"params": "b", "lr": 1}]})";
  const OptimizerOptions options = options_of(json);
  CHECK(options.lr() == 2);
  CHECK(options.lr_scale(options.groups[0]) == 4);

  const OptimizerOptions groups_alone = options_of(json, {"optimizer.lr=0"});
  CHECK(groups_alone.lr() == 8);
  CHECK(groups_alone.lr_scale(groups_alone.groups[1]) == 0.125);
  CHECK(groups_alone.lr_scale(groups_alone.groups[2]) == 0);
}

TEST_CASE("keys that a group cannot have are refused by name") {
  CHECK_THAT(refusal_of(R"([{"params": "h.*", "every": 0}])"), ContainsSubstring("groups[0].every"));
  CHECK_THAT(refusal_of(R"([{"params": "h.*", "ema_decay": 0.9}])"), ContainsSubstring("holds for all groups"));
  CHECK_THAT(refusal_of(R"([{"params": "h.*", "betas": 0.9}])"), ContainsSubstring("unknown key"));
  CHECK_THAT(refusal_of(R"([{"lr": 1}])"), ContainsSubstring("groups[0].params"));
}

TEST_CASE("a wrong outer value is reported once, though groups inherit it") {
  CHECK_THAT(test::error_of([] { options_of(R"({"type": "sgd", "lr": -1, "groups": [{"params": "a"}]})"); }),
             ContainsSubstring("\"optimizer.lr\" must be") && !ContainsSubstring("groups"));
}

TEST_CASE("a glob that gives its group nothing is refused, with names to use") {
  CHECK_THAT(refusal_of(R"([{"params": ["h.*", "fc.bias"]}])"), ContainsSubstring(R"(Did you mean "*fc.bias"?)"));
  CHECK_THAT(refusal_of(R"([{"params": "*.mlp.*"}])"), ContainsSubstring(R"("h.0.fc.weight", "h.0.fc.bias", "norm)"));
  CHECK_THAT(refusal_of(R"([{"params": "*.running_mean"}])"), ContainsSubstring("matches no tensor"));
  CHECK_THAT(refusal_of(R"([{"params": "h.*"}, {"params": "*.bias"}])"),
             ContainsSubstring(R"("h.0.fc.bias" is in "optimizer.groups[0]")") &&
                 ContainsSubstring(R"(Left for it are "norm.weight" and "head.weight")"));
  CHECK_THAT(refusal_of(R"([{"params": ["*.bias", "!h.*"]}])"), ContainsSubstring("exempts every tensor"));
}

TEST_CASE("a group whose tensors are all frozen is no mistake") {
  CHECK_NOTHROW(check_groups(options_of(R"({"type": "sgd", "groups": [{"params": "head.*"}]})"), two_blocks()));
}

}  // namespace
}  // namespace lockstep
