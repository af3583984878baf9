#include "lockstep/runtime/executor.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/comm/join.hpp"
#include "runtime/linear_model.hpp"
#include "support/catch.hpp"

namespace lockstep {
namespace {

World& lone_world() {
  static const std::unique_ptr<World> joined = join_world({});
  return *joined;
}

Workload three_samples(std::optional<int64_t> micro_batch = std::nullopt, bool reproducible = false) {
  return {.global_batch = 3,
          .micro_batch = micro_batch,
          .reproducible = reproducible,
          .train_samples = 3,
          .optimizer = test::optimizer_from(R"({"type": "sgd", "lr": 0.125, "momentum": 0.5})")};
}

// Fits y = w·x to x = (1, 2, 3) and y = (3, 3, 3), from w = 1. The loss is 5/3, and its gradient -8/3.
struct Regression {
  explicit Regression(const Workload& workload) : runtime(lone_world(), device, model, workload) {
    std::vector<HostTensor> weights = runtime.weights().load();
    weights.front().values<float>()[0] = 1;
    runtime.set_weights(weights);
    std::ranges::copy(std::array{1.0F, 2.0F, 3.0F}, elements_of<float>(arrays.rows(0, 0, 3)).begin());
    std::ranges::fill(elements_of<float>(arrays.rows(1, 0, 3)), 3.0F);
  }

  void submit(int64_t step, StepRequest request = {}) {
    request.learning_rate = 0.125;
    executor.submit(
        {.step = step, .global_samples = 3, .samples = 3, .arrays = &arrays, .keys = keys, .sample_ids = ids}, request);
  }
  float weight() const { return runtime.weight(0).load().values<float>()[0]; }

  Model model = test::linear_model(1, 1);
  Device device{.backend = reference::make_backend(), .communicator = make_host_communicator(lone_world(), {})};
  Runtime runtime;
  Executor executor{runtime};
  SampleArrays arrays{model.sample(), 3};
  std::array<uint64_t, 3> keys{};
  std::array<int64_t, 3> ids{0, 1, 2};
};

TEST_CASE("a step descends the mean gradient, however the batch is cut and summed") {
  Regression job(GENERATE(three_samples(), three_samples(2), three_samples(2, true)));
  job.submit(1);
  const StepReport& report = job.executor.next_report();
  CHECK(report.outcome == StepOutcome::applied);
  CHECK(report.loss == Approx(5.0 / 3));
  CHECK(report.grad_norm == Approx(8.0 / 3));
  CHECK(job.weight() == Approx(4.0 / 3));
}

TEST_CASE("a skipped step changes nothing, and nor does the one that was queued behind it") {
  Regression job(three_samples(2, GENERATE(false, true)));
  job.submit(1, {.nan_gradient_on_rank = 0});
  job.submit(2);
  CHECK(job.executor.next_report().outcome == StepOutcome::nonfinite);
  CHECK(job.executor.in_flight() == 0);
  CHECK(job.weight() == 1);

  job.submit(2);
  CHECK(job.executor.next_report().outcome == StepOutcome::applied);
  CHECK(job.weight() == Approx(4.0 / 3));
}

TEST_CASE("the optimizer's state that one exchange saved goes on under another") {
  Regression first(three_samples(1, true));
  first.submit(1);
  first.executor.next_report();

  Regression second(three_samples());
  second.executor.set_optimizer_state(first.executor.optimizer_state());
  second.submit(2);
  second.executor.next_report();
  // The same gradient again, with half of the first as momentum.
  CHECK(second.weight() == Approx(1 + (0.125 * 1.5 * 8 / 3)));
}

}  // namespace
}  // namespace lockstep
