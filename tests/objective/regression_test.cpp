#include "objective/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

TEST_CASE("under mse, chance is what the training mean scores") {
  const LossOptions loss = loss_of(R"("type": "mse")");
  const ChanceLevel chance =
      fitted(loss, {1}, {1})->chance(data_of<float>(loss, {0, 0, 0, 4}), data_of<float>(loss, {3}));
  CHECK(chance.loss == Approx(3));
  CHECK(chance.eval_loss == Approx(4));
}

TEST_CASE("under l1, chance is what the training median scores") {
  const LossOptions loss = loss_of(R"("type": "l1")");
  const ChanceLevel chance =
      fitted(loss, {1}, {1})->chance(data_of<float>(loss, {9, 1, 2, 0, 8}), data_of<float>(loss, {5}));
  CHECK(chance.loss == Approx((7 + 1 + 0 + 2 + 6) / 5.0));
  CHECK(chance.eval_loss == Approx(3));
}

TEST_CASE("under huber, chance is at neither the mean nor the median") {
  const LossOptions loss = loss_of(R"("type": "huber", "delta": 2)");
  const ChanceLevel chance = fitted(loss, {1}, {1})->chance(data_of<float>(loss, {0, 0, 9}), std::nullopt);
  // At 1, the two near targets pull with 1 each, and the far one with delta.
  CHECK(chance.loss == Approx((0.5 + 0.5 + (2 * (8 - 1))) / 3));
}

TEST_CASE("errors are measured in the label's own units, over all ranks") {
  const auto objective = fitted(loss_of(R"("type": "l1")"), {1}, {1});
  const auto metrics =
      by_name(evaluated<float>(*objective, {{{1}, {2}}, {}, {{7}, {0}}}, {.target_scale = 10}).metrics);
  CHECK(metrics.at("mae") == Approx(40));
  CHECK(metrics.at("rmse") == Approx(50));
}

TEST_CASE("a predicted value is in the label's own units") {
  const auto objective = fitted(loss_of(R"("type": "mse")"), {2}, {2});
  CHECK(predicted(*objective, {1, -2}, {.target_offset = 3, .target_scale = 0.5}) ==
        "prediction_0,prediction_1\n3.5,2");
}

}  // namespace
}  // namespace lockstep::test
