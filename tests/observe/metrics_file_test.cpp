#include "lockstep/observe/metrics_file.hpp"

#include <limits>

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

TEST_CASE("numbers keep their full precision and those that are not finite are null") {
  const StepEvent step{.step = 3,
                       .epoch = 1,
                       .loss = 0.1 + 0.2,
                       .rank_loss = {1, std::numeric_limits<double>::quiet_NaN()},
                       .grad_norm = std::numeric_limits<double>::infinity()};
  CHECK(to_json_line(step) == R"({"event":"step","step":3,"epoch":1,"loss":0.30000000000000004,"rank_loss":[1.0,null],)"
                              R"("lr":0.0,"grad_norm":null,"samples":0,"targets":0,"step_ms":0.0})"
                              "\n");
}

TEST_CASE("a metric of any name is a field of its evaluation's line") {
  CHECK(to_json_line(EvalEvent{.step = 2, .samples = 5, .loss = 1, .metrics = {{"dice", 0.25}}}) ==
        R"({"event":"eval","step":2,"samples":5,"loss":1.0,"dice":0.25})"
        "\n");
}

TEST_CASE("a torn last line is cut off before the next is added") {
  const test::TemporaryFolder folder;
  const std::string kept = GENERATE("", "{\"event\":\"start\"}\n");
  const auto path = folder.write("metrics.jsonl", kept + "{\"event\":\"st");
  MetricsFile metrics(path);
  metrics.publish(Notice{.text = "for the terminal alone"});
  metrics.publish(CheckpointEvent{.step = 1, .path = "a"});
  CHECK(read_file(path, 1000, ExitCode::storage) == kept + "{\"event\":\"checkpoint\",\"step\":1,\"path\":\"a\"}\n");
}

}  // namespace
}  // namespace lockstep
