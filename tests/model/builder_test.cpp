// Models from a front end that has no list of layers.

#include "model/builder.hpp"

#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/tensor.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

using ops::Tensor;

Model model_built_by(const std::function<Tensor(ModelBuilder&)>& forward) {
  const Config config = Config::parse("{}", "net.json");
  const SampleSpec sample{{{.name = "user", .type = {.dtype = DType::i32}},
                           {.name = "item", .type = {.dtype = DType::i32}},
                           {.name = "target", .type = {.dtype = DType::i32}, .is_target = true}}};
  return {{.forward = [=](ModelBuilder& model) { return forward(model).id(); }},
          read_loss(config.root().section("loss")),
          {.sample = sample}};
}

void begin_module(ModelBuilder& model, const std::string& name) {
  model.begin_layer({.name = name, .type = "module", .key = "net." + name});
}

Tensor weight_of(ModelBuilder& model, const std::string& name, const Shape& shape) {
  return {model.graph(), model.value_of(model.declare({.name = name + ".weight", .shape = shape}))};
}

Tensor embed(ModelBuilder& model, const std::string& input, int64_t rows) {
  begin_module(model, input);
  return call(ops::Embedding(), {Tensor(model.graph(), model.input(input)), weight_of(model, input, {rows, 4})});
}

Tensor embed_both(ModelBuilder& model) {
  const Tensor users = embed(model, "user", 50);
  return users * embed(model, "item", 7);
}

Tensor project(ModelBuilder& model, const std::string& name, Tensor x) {
  begin_module(model, name);
  return call(ops::Linear(), {x, weight_of(model, name, {4, 4})});
}

TEST_CASE("the head, the limits of ids and the gradients are read from any front end's graph") {
  const Model model = model_built_by([](ModelBuilder& net) { return project(net, "out", embed_both(net)); });
  CHECK(model.head() == "out");
  CHECK(model.id_limits() == std::map<std::string, int64_t>{{"user", 50}, {"item", 7}});
  const ModelGraph training = model.build(3, Pass::train);
  REQUIRE(training.gradients.size() == 3);
  CHECK(training.graph.shape(training.gradients[1]) == Shape{7, 4});
}

TEST_CASE("a last layer whose weight is used twice is no head") {
  const auto twice = [](ModelBuilder& net) { return project(net, "out", project(net, "out", embed_both(net))); };
  CHECK_FALSE(model_built_by(twice).head());
}

TEST_CASE("a shortcut is a branch, but a layer that reads its input twice is none") {
  const auto shortcut = [](ModelBuilder& net) {
    const Tensor x = embed_both(net);
    const Tensor y = project(net, "out", x);
    begin_module(net, "sum");
    return x + y;
  };
  const auto self_gated = [](ModelBuilder& net) {
    const Tensor x = project(net, "out", embed_both(net));
    begin_module(net, "gate");
    return x * sigmoid(x);
  };
  CHECK(model_built_by(shortcut).has_branches());
  CHECK_FALSE(model_built_by(self_gated).has_branches());
}

TEST_CASE("a refusal names the module that was being built") {
  const auto misshapen = [](ModelBuilder& net) { return reshape(project(net, "out", embed_both(net)), {5}); };
  CHECK(test::error_of([&] { model_built_by(misshapen); }) == "net.out (module) cannot reshape [1, 4] to [5]");
}

}  // namespace
}  // namespace lockstep
