#include <cmath>

#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/tensor.hpp"
#include "objective/fixtures.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep::test {
namespace {

TEST_CASE("the classes lie on whichever axis makes the scores fit the labels") {
  CHECK(fitted(loss_of(""), {3, 5, 7}, {5, 7})->traits().classes == 3);
  CHECK(fitted(loss_of(""), {3, 5}, {5})->traits().classes == 3);
  CHECK(fitted(loss_of(""), {3, 5}, {3})->traits().classes == 5);
  CHECK_THAT(error_of([] { fitted(loss_of(""), {3, 5, 5}, {6, 6}); }),
             ContainsSubstring("It must give [batch, classes, 6, 6]"));
  CHECK_THAT(error_of([] { fitted(loss_of(""), {3}, {3}); }), ContainsSubstring("one-hot"));
  CHECK_THAT(error_of([] { fitted(loss_of(""), {3, 5, 7}, {1, 5, 7}); }), ContainsSubstring("labels.squeeze(1)"));
  CHECK_THAT(error_of([] { fitted(loss_of(R"("class_axis": -1)"), {3, 5}, {5}); }), ContainsSubstring("set it to 1"));
}

TEST_CASE("square scores for a sequence need a linear layer near the end, or a class_axis") {
  const auto has_perplexity = [](const Objective& objective) {
    return by_name(objective.metrics({.loss = 1, .targets = 1, .count = 1}, {})).contains("perplexity");
  };
  CHECK_THAT(error_of([] { fitted(loss_of(""), {4, 4}, {4}); }), ContainsSubstring("Set \"loss.class_axis\" to 1"));
  CHECK(has_perplexity(*fitted(loss_of(R"("class_axis": -1)"), {4, 4}, {4})));
  CHECK_FALSE(has_perplexity(*fitted(loss_of(R"("class_axis": 1)"), {4, 4}, {4})));

  Graph graph;
  const ValueId output =
      graph.add(ops::Linear(), {graph.add_input("x", {.shape = {1, 4, 9}}), graph.add_input("w", {.shape = {4, 9}})});
  const ValueId labels = graph.add_input("target", {.shape = {1, 4}, .dtype = DType::i32});
  for (const ValueId scores : {output, (30 * sigmoid(ops::Tensor(graph, output))).id()})
    CHECK(has_perplexity(*loss_of("").fit({.graph = &graph, .values = {.output = scores, .targets = {labels}}})));
}

TEST_CASE("chance is the entropy of the weighted labels that are not ignored") {
  const LossOptions loss = loss_of(R"("ignore_index": 255, "class_weights": [1, 3])");
  const ChanceLevel chance =
      fitted(loss, {2}, {})->chance(data_of<int32_t>(loss, {0, 255, 0, 0, 1, 255}), data_of<int32_t>(loss, {1, 255}));
  CHECK(chance.loss == Approx(std::log(2)));
  CHECK(chance.eval_loss == Approx(std::log(2)));
}

TEST_CASE("class weights also weigh the smoothed share of a label, in chance and in the least loss") {
  // Label 0 asks for (0.9, 0.1 × 9), and label 1 for (0.1, 0.9 × 9). The labels' own weights add up to 3 + 9.
  const LossOptions loss = loss_of(R"("label_smoothing": 0.2, "class_weights": [1, 9])");
  const ChanceLevel chance = fitted(loss, {2}, {})->chance(data_of<int32_t>(loss, {0, 0, 0, 1}), std::nullopt);
  const auto best_for = [](double a, double b) { return -(a * std::log(a / (a + b))) - (b * std::log(b / (a + b))); };
  CHECK(chance.loss == Approx(best_for((3 * 0.9) + 0.1, (3 * 0.9) + 8.1) / 12));
  CHECK(chance.least_loss == Approx(((3 * best_for(0.9, 0.9)) + best_for(0.1, 8.1)) / 12));
}

TEST_CASE("class scores count the pixels that are not ignored, over all ranks") {
  // Class 0's three pixels come first, and then class 1's. The answers are 0, 1, 1 and then 1, 0, 0.
  const EvalEvent event =
      evaluated<int32_t>(*fitted(loss_of(""), {2, 1, 3}, {1, 3}),
                         {{{0, 0, -100}, {5, 0, 0, 0, 5, 5}}, {}, {{1, -100, -100}, {0, 5, 5, 5, 0, 0}}});
  CHECK(event.confusion == std::vector<std::vector<int64_t>>{{1, 1}, {0, 1}});
  CHECK(event.classes.at(0).recall == 0.5);
  CHECK(event.classes.at(1).precision == 0.5);
  CHECK(by_name(event.metrics).at("macro_f1") == Approx(2.0 / 3));
}

TEST_CASE("one logit gives the average precision of the rarer class") {
  // In the order of the logits, the yeses come first and third.
  const EvalEvent event = evaluated<float>(*fitted(loss_of(R"("type": "bce_with_logits")"), {1}, {1}),
                                           {{{1, 0}, {3, 2}}, {{0, 1, 0}, {-2, 1, -1}}});
  CHECK(by_name(event.metrics).at("pr_auc") == Approx((1 + (2.0 / 3)) / 2));
}

TEST_CASE("a prediction is a named class with its probabilities, or each pixel's class") {
  CHECK(predicted(*fitted(loss_of(""), {2}, {}), {1, 1}, {.class_names = {"cat"}}) ==
        "prediction,p_cat,p_unused_1\ncat,0.5,0.5");
  CHECK(predicted(*fitted(loss_of(""), {3, 1, 2}, {1, 2}), {0, 9, 1, 1, 5, 0}) == "prediction_0,prediction_1\n2,0");
  CHECK_THAT(error_of([] { fitted(loss_of(""), {3, 5}, {3})->prediction_table({}); }),
             ContainsSubstring("lockstep generate"));
}

}  // namespace
}  // namespace lockstep::test
