#include "lockstep/optimizer/schedule.hpp"

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

Schedule schedule_of(const std::string& json) {
  const Config config = Config::parse(json, "net.json");
  const ScheduleOptions options = read_schedule_options(config.root());
  config.finish();
  return {.options = options, .lr = 2, .total_steps = 110};
}

TEST_CASE("the rate rises in a straight line during the warm-up") {
  const Schedule schedule = schedule_of(R"({"warmup_steps": 10})");
  CHECK(schedule.rate(1) == Approx(0.2));
  CHECK(schedule.rate(10) == 2);
  CHECK(schedule.rate(110) == 2);
}

TEST_CASE("cosine and linear reach the least rate at the last step") {
  const Schedule cosine = schedule_of(R"({"type": "cosine", "warmup_steps": 10, "min_lr": 1})");
  CHECK(cosine.rate(35) == Approx(1.8535534));
  CHECK(cosine.rate(110) == 1);
  const Schedule linear = schedule_of(R"({"type": "linear", "warmup_steps": 10, "min_lr": 1})");
  CHECK(linear.rate(35) == Approx(1.75));
  CHECK(linear.rate(110) == 1);
}

TEST_CASE("step cuts the rate after each full period") {
  const Schedule schedule = schedule_of(R"({"type": "step", "step_size": 30})");
  CHECK(schedule.rate(30) == 2);
  CHECK(schedule.rate(31) == Approx(0.2));
  CHECK(schedule.rate(61) == Approx(0.02));
}

TEST_CASE("noam halves the rate by four times the warm-up and needs one") {
  CHECK(schedule_of(R"({"type": "noam", "warmup_steps": 10})").rate(40) == Approx(1));
  CHECK_THAT(test::error_of([] { schedule_of(R"({"type": "noam"})"); }), ContainsSubstring("warmup_steps"));
}

}  // namespace
}  // namespace lockstep
