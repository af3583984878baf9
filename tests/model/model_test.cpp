#include "lockstep/model/model.hpp"

#include <algorithm>

#include "lockstep/model/options.hpp"
#include "lockstep/ops/dropout.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

Model model_of(const std::string& layers, const Shape& input = {1, 28, 28},
               const std::string& loss_type = "cross_entropy") {
  const Config config = Config::parse(
      R"({"model": {"layers": [)" + layers + R"(]}, "loss": {"type": ")" + loss_type + "\"}}", "net.json");
  const ModelOptions options = read_model_options(config.root().section("model"));
  const LossOptions loss = read_loss(config.root().section("loss"));
  config.finish();
  const TensorType target = loss.targets.wants_classes() ? TensorType{.dtype = DType::i32} : TensorType{.shape = {1}};
  return {options, loss, {.sample = input_and_target({.shape = input}, target)}};
}

std::string mistake_in(const std::string& layers, const Shape& input = {1, 28, 28},
                       const std::string& loss = "cross_entropy") {
  return test::error_of([&] { model_of(layers, input, loss); });
}

const std::string small_cnn = R"(
    {"type": "conv2d", "out_channels": 4, "kernel_size": [3, 5], "stride": 2, "padding": 1},
    {"type": "max_pool2d", "kernel_size": 2}, {"type": "dropout"}, {"type": "flatten"},
    {"type": "linear", "out_features": 10, "name": "head", "bias": false})";

TEST_CASE("tensors have PyTorch's names and shapes") {
  const Model model = model_of(small_cnn);
  std::string listed;
  for (const Parameter& parameter : model.parameters()) listed += parameter.name + to_string(parameter.shape) + " ";
  // 28×28 becomes 14×13, then 7×6.
  CHECK(listed == "0.weight[4, 1, 3, 5] 0.bias[4] head.weight[10, 168] ");
  CHECK(model.parameter_count() == 60 + 4 + 1680);
  CHECK(model.output_shape() == Shape{10});
}

TEST_CASE("initial weights fill the range of one over the root of the fan-in and follow the seed") {
  const Model model = model_of(small_cnn);
  const std::vector<HostTensor> weights = model.initial_weights(1).load();
  const auto [least, most] = std::ranges::minmax(weights[2].values<float>());
  const double bound = 1 / std::sqrt(168.0);
  CHECK((most <= bound && most > 0.98 * bound));
  CHECK((least >= -bound && least < -0.98 * bound));
  CHECK(model.initial_weights(1).load() == weights);
  CHECK(model.initial_weights(2).load() != weights);
}

TEST_CASE("dropout acts in training alone") {
  const Model model = model_of(small_cnn);
  const auto dropouts = [&](Pass pass) {
    return std::ranges::count_if(model.build(2, pass).graph.nodes(),
                                 [](const Node& node) { return node.op->kind() == ops::Dropout::name; });
  };
  CHECK(dropouts(Pass::train) == 2);  // Forward and backward.
  CHECK(dropouts(Pass::evaluate) == 0);
}

TEST_CASE("same padding keeps an image's size") {
  const Model model =
      model_of(R"({"type": "conv2d", "out_channels": 1, "kernel_size": 3, "dilation": 2, "padding": "same"},
                                  {"type": "flatten"})");
  CHECK(model.output_shape() == Shape{784});
}

TEST_CASE("a shape that does not fit is refused with the layer and what to do") {
  CHECK(mistake_in(R"({"type": "relu"}, {"type": "linear", "out_features": 10})", {64, 7, 7}) ==
        "model.layers[1] (linear) needs a flat input, but gets [batch, 64, 7, 7]\n"
        "  Add {\"type\": \"flatten\"} before it.");
  const std::string conv = R"({"type": "conv2d", "out_channels": 4, "kernel_size": 3)";
  CHECK_THAT(mistake_in(conv + "}", {784}), ContainsSubstring("model.layers[0] (conv2d) needs an input of"));
  CHECK_THAT(mistake_in(conv + "}", {1, 2, 9}), ContainsSubstring("3×3 window, which does not fit"));
  CHECK_THAT(mistake_in(conv + R"(, "groups": 2})"), ContainsSubstring("2 groups"));
  CHECK_THAT(mistake_in(conv + R"(, "in_channels": 3})"), ContainsSubstring("has in_channels 3, but gets"));
  CHECK_THAT(mistake_in(conv + "}"), ContainsSubstring("loss (cross_entropy) needs one row of class scores"));
  CHECK_THAT(mistake_in(R"({"type": "linear", "out_features": 2})", {3}, "mse"),
             ContainsSubstring("targets' shape [batch, 1], but the model gives [batch, 2]"));
  CHECK_THAT(mistake_in(R"({"type": "flatten"})"), ContainsSubstring("no weights to train"));
}

TEST_CASE("a layer's keys are checked") {
  CHECK_THAT(mistake_in(R"({"type": "batch_norm", "affine": false})"), ContainsSubstring("can only be true"));
  CHECK_THAT(mistake_in(R"({"type": "relu", "name": "1"}, {"type": "relu"})"),
             ContainsSubstring("\"model.layers[1].name\" is \"1\", which is taken"));
  CHECK_THAT(mistake_in(R"({"type": "conv2d", "out_channels": 1, "kernel_size": 2, "padding": "same"})"),
             ContainsSubstring("odd kernel_size"));
}

}  // namespace
}  // namespace lockstep
