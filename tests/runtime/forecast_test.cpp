#include "lockstep/runtime/forecast.hpp"

#include <algorithm>

#include "lockstep/backends/reference/backend.hpp"
#include "runtime/linear_model.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

constexpr size_t weight_bytes = sizeof(float) * 64 * 64;

size_t forecast_bytes(const std::string& part, Workload workload, int ranks) {
  workload.global_batch = workload.train_samples = 8;
  workload.optimizer = test::optimizer_from(R"({"type": "adam"})");
  const Forecast result = forecast(test::linear_model(64, 64), workload, ranks, ranks, *reference::make_backend());
  const auto found = std::ranges::find(result.memory, part, &MemoryPart::name);
  REQUIRE(found != result.memory.end());
  return found->bytes;
}

TEST_CASE("four ranks keep a quarter of Adam's two moments each, unless sharding is off") {
  CHECK(forecast_bytes("optimizer state", {}, 1) == 2 * weight_bytes);
  CHECK(forecast_bytes("optimizer state", {}, 4) == 2 * weight_bytes / 4);
  CHECK(forecast_bytes("optimizer state", {.shard_optimizer = false}, 4) == 2 * weight_bytes);
}

TEST_CASE("the forecast is for the rank with the largest shard") {
  // Shards are cut at multiples of 64 values, so three ranks get 21, 21 and 22 rows.
  CHECK(forecast_bytes("optimizer state", {}, 3) == 2 * weight_bytes / 64 * 22);
}

TEST_CASE("a checkpoint's copy is whole, however the state is sharded") {
  CHECK(forecast_bytes("checkpoint copy", {}, 4) == 3 * weight_bytes);
}

TEST_CASE("reproducible mode keeps 64-bit sums beside the gradients, and all of the state") {
  const Workload reproducible{.micro_batch = 2, .reproducible = true};
  CHECK(forecast_bytes("gradients", reproducible, 4) == 3 * weight_bytes);
  CHECK(forecast_bytes("optimizer state", reproducible, 4) == 2 * weight_bytes);
}

}  // namespace
}  // namespace lockstep
