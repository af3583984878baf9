#include "lockstep/guard/options.hpp"

#include "lockstep/guard/drill.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep::test {
namespace {

GuardOptions options_from(const std::string& text) {
  const Config config = Config::parse(text, "net.json");
  const GuardOptions options = read_guard_options(config.root().section("guards"));
  config.finish();
  return options;
}

TEST_CASE("each guard takes its own action, and the rest keeps its defaults") {
  const GuardOptions options = options_from(R"({"guards": {"spike": {"action": "off"}, "stall": {"action": "warn"}}})");
  CHECK(options.nonfinite == GuardPolicy::recover);
  CHECK(options.spike == GuardPolicy::off);
  CHECK(options.stall == GuardPolicy::warn);
  CHECK(options.stall_window == 200);
  CHECK(options.max_skips == 5);
  CHECK(options.max_skip_share == 0.1);
  CHECK(options.max_rollbacks == 3);
}

TEST_CASE("a bad guard option is refused by its full name") {
  CHECK_THAT(error_of([] { options_from(R"({"guards": {"stall": {"window": 0}}})"); }),
             ContainsSubstring("guards.stall.window"));
  CHECK_THAT(error_of([] { options_from(R"({"guards": {"spike": {"action": "skip"}}})"); }),
             ContainsSubstring("guards.spike.action"));
}

TEST_CASE("a drill names its kind, its step and perhaps its rank") {
  CHECK(parse_drill("spike@40:0", 3, 100) == Drill{.kind = DrillKind::spike, .step = 40, .rank = 0});
  CHECK(to_string(parse_drill("nan_grad@100", 3, 100)) == "nan_grad@100:2");
}

TEST_CASE("a drill that is malformed, or could not fire, is refused") {
  const std::string text = GENERATE("", "spike", "spike@", "spike@x", "spike@4:", "spike@4:1:1", "spike@0", "spike@101",
                                    "spike@4:2", "spike@4:-1", "spoke@4", "spike@99999999999999999999");
  CHECK_THAT(error_of([&] { parse_drill(text, 2, 100); }), ContainsSubstring("--drill \"" + text + "\""));
}

}  // namespace
}  // namespace lockstep::test
