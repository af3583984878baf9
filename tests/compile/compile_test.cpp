#include "lockstep/compile/compile.hpp"

#include <algorithm>
#include <map>

#include "lockstep/core/random.hpp"
#include "lockstep/device/host_backend.hpp"
#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/nn/swiglu.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/pool2d.hpp"
#include "lockstep/ops/reshape.hpp"
#include "support/catch.hpp"

// Its own, so that `using enum` does not hide the functions on tensors from the other tests.
namespace lockstep::compile_test {
namespace {

using enum ops::PointwiseFunction;

constexpr size_t linear_workspace = 512;

struct Abilities {
  Precision precision = Precision::fp32;
  bool epilogues = false;  ///< For linear layers, and not tanh.
  std::string_view lacks;
};

// Its kernels state needs and compute nothing: pooling wants channels last, linear layers want the back end's
// precision, and pointwise ops take the layout that comes.
class PlanningBackend final : public HostBackend {
 public:
  explicit PlanningBackend(const Abilities& abilities) : abilities_(abilities) {}
  Precision precision() const override { return abilities_.precision; }
  bool has_kernel(const KernelRequest& request) const override { return request.op->kind() != abilities_.lacks; }
  bool takes_epilogue(const KernelRequest& request) const override {
    return abilities_.epilogues && request.op->kind() == ops::Linear::name && request.epilogue.back() != tanh;
  }
  bool sums_rows(const KernelRequest& request) const override {
    return abilities_.epilogues && request.op->kind() == ops::Linear::name;
  }
  std::string name() const override { return "planning"; }
  std::string description() const override { return name(); }
  Kernel prepare(const KernelRequest& request) override {
    if (request.op->kind() == ops::MaxPool2d::name) {
      return {.input_layouts = {Layout::channels_last}, .output_layouts = {Layout::channels_last}};
    }
    if (request.op->kind() == ops::Pointwise::name) {
      const Layout layout = request.input_layouts.front();
      return {.input_layouts = std::vector(request.inputs.size(), layout),
              .output_layouts = {layout},
              .may_overwrite_input = true};
    }
    if (request.op->kind() == ops::LinearWeightGradient::name) return {.accumulated = request.accumulated};
    if (request.op->kind() != ops::Linear::name) return {};
    return {.input_precisions = {request.precision, request.precision},
            .output_precisions = {request.precision},
            .workspace_bytes = linear_workspace};
  }

 private:
  Abilities abilities_;
};

Plan plan_of(const Graph& graph, const std::vector<ValueId>& bound, const CompileOptions& options = {},
             const Abilities& abilities = {}) {
  PlanningBackend backend(abilities);
  return compile(graph, bound, backend, options);
}

std::string kinds_of(const Plan& plan) {
  std::string kinds;
  for (const Launch& launch : plan.launches) kinds += (kinds.empty() ? "" : " ") + launch.kind;
  return kinds;
}

TEST_CASE("activations stay in the back end's layout until a view or the caller needs them row-major") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {2, 3, 4, 4}});
  const ValueId pooled =
      graph.add(ops::MaxPool2d({}), {graph.add(ops::Pointwise(relu), {graph.add(ops::MaxPool2d({}), {x})})});
  const ValueId flat = graph.add(ops::Reshape({2, 48}), {pooled});

  const Plan plan = plan_of(graph, {x, flat});
  CHECK(kinds_of(plan) == "reorder max_pool2d pointwise max_pool2d reorder");
  CHECK(plan.launches.back().outputs.front().binding == 1);
}

TEST_CASE("an op is decomposed only where the back end has no kernel for it") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {8, 8}});
  const ValueId bias = graph.add_input("bias", {.shape = {8}});
  const ValueId y = graph.add(ops::Pointwise(relu), {graph.add(ops::Linear(), {x, x, bias})});
  CHECK(kinds_of(plan_of(graph, {x, bias, y})) == "linear pointwise");
  CHECK(kinds_of(plan_of(graph, {x, bias, y}, {}, {.lacks = "linear"})) == "matmul elementwise");

  const ValueId image = graph.add_input("image", {.shape = {2, 1, 4, 4}});
  const ValueId pooled = graph.add(ops::MaxPool2d({}), {image});
  CHECK_THROWS_WITH(plan_of(graph, {image, pooled}, {}, {.lacks = "max_pool2d"}),
                    ContainsSubstring("no kernel for max_pool2d"));
}

TEST_CASE("the backward pass computes a gated product again, so that the forward pass need not keep it") {
  Graph graph;
  const ops::Tensor x(graph, graph.add_input("x", {.shape = {4, 8}}));
  const ops::Tensor weight(graph, graph.add_input("weight", {.shape = {8, 8}}));
  const ops::Tensor y = call(ops::Linear(), {call(ops::SwiGlu(), {x, x}), weight});
  const ops::Tensor dweight = ops::grad({y}, {weight}, {x}).front();

  const Plan plan = plan_of(graph, {x.id(), weight.id(), y.id(), dweight.id()});
  REQUIRE(kinds_of(plan) == "swiglu linear swiglu linear_weight_gradient");
  CHECK(plan.launches[3].inputs[1].offset == plan.launches[2].outputs[0].offset);
}

TEST_CASE("an image of one channel needs no reorder") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {2, 1, 4, 4}});
  CHECK(kinds_of(plan_of(graph, {x, graph.add(ops::MaxPool2d({}), {x})})) == "max_pool2d");
}

TEST_CASE("pointwise ops are joined unless the value between them is needed") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {8}});
  const ValueId sum = ops::add(graph, x, x);
  const ValueId y = ops::add(graph, graph.add(ops::Pointwise(relu), {sum}), x);

  const Plan fused = plan_of(graph, {x, y});
  REQUIRE(fused.launches.size() == 1);
  CHECK(fused.launches.front().inputs.size() == 3);
  CHECK(plan_of(graph, {x, y, sum}).launches.size() == 2);
  CHECK(plan_of(graph, {x, y}, {.fuse = false}).launches.size() == 3);
}

TEST_CASE("a residual's add and relu become the epilogue of its later branch") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {4, 8}});
  const ValueId weight = graph.add_input("weight", {.shape = {8, 8}});
  const ValueId branch = graph.add(ops::Linear(), {x, weight});
  const ValueId shortcut = graph.add(ops::Linear(), {x, weight});
  const ValueId sum = ops::add(graph, branch, shortcut);
  const ValueId y = graph.add(ops::Pointwise(relu), {sum});
  const Abilities fusing{.epilogues = true};

  const Plan plan = plan_of(graph, {x, weight, y}, {}, fusing);
  REQUIRE(kinds_of(plan) == "linear linear");
  CHECK(plan.launches[1].inputs.at(2).offset == plan.launches[0].outputs[0].offset);
  CHECK(plan.launches[1].outputs[0].binding == 2);
  CHECK(kinds_of(plan_of(graph, {x, weight, y, sum}, {}, fusing)) == "linear linear pointwise");
  CHECK(kinds_of(plan_of(graph, {x, weight, y}, {.fuse = false}, fusing)) == "linear linear pointwise pointwise");
  CHECK(kinds_of(plan_of(graph, {x, weight, y})) == "linear linear pointwise");
}

TEST_CASE("a function stays a kernel of its own if the back end declines it, or its operand comes too late") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {4, 8}});
  const ValueId weight = graph.add_input("weight", {.shape = {8, 8}});
  const ValueId early = graph.add(ops::Linear(), {x, weight});
  const ValueId late = graph.add(ops::Pointwise(tanh), {graph.add(ops::Linear(), {x, weight})});
  const ValueId y = graph.add(ops::Pointwise(relu_gradient), {early, late});
  CHECK(kinds_of(plan_of(graph, {x, weight, y}, {}, {.epilogues = true})) == "linear linear pointwise pointwise");
}

TEST_CASE("a tensor is converted to bf16 once for all who want it, stays so, and reaches the caller as fp32") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {16, 64}});
  const ValueId weight = graph.add_input("weight", {.shape = {64, 64}});
  const ValueId hidden = graph.add(ops::Reshape({2, 8, 64}), {graph.add(ops::Linear(), {x, weight})});
  const ValueId y = graph.add(ops::Linear(), {hidden, weight});

  const Plan plan = plan_of(graph, {x, weight, y}, {}, {.precision = Precision::bf16});
  CHECK(kinds_of(plan) == "reorder reorder linear linear reorder");
  CHECK(plan.launches.back().outputs.front().binding == 2);
  CHECK(plan.scratch_bytes == (sizeof(Bf16) * ((64 * 64) + (2 * 16 * 64))) + linear_workspace);
}

TEST_CASE("a chain of layers needs memory for two of them however deep it is") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {16, 64}});
  const ValueId weight = graph.add_input("weight", {.shape = {64, 64}});
  ValueId y = x;
  for (int layer = 0; layer < 20; ++layer) y = graph.add(ops::Pointwise(relu), {graph.add(ops::Linear(), {y, weight})});
  CHECK(plan_of(graph, {x, weight, y}).scratch_bytes == (sizeof(float) * 2 * 16 * 64) + linear_workspace);
}

TEST_CASE("a weight in 16 bits is widened for each use into the same memory, unless a kernel takes it as it is") {
  const auto plan_for = [](Precision stored, Precision precision) {
    Graph graph;
    const ValueId x = graph.add_input("x", {.shape = {1, 64}});
    const std::vector weights{graph.add_input("first", {.shape = {64, 64}}),
                              graph.add_input("second", {.shape = {64, 64}})};
    for (const ValueId weight : weights) graph.set_precision(weight, stored);
    ValueId y = x;
    for (const ValueId weight : {weights[0], weights[1], weights[0]}) y = graph.add(ops::Linear(), {y, weight});
    return plan_of(graph, {x, weights[0], weights[1], y}, {.constants = weights}, {.precision = precision});
  };
  const Plan widening = plan_for(Precision::bf16, Precision::fp32);
  CHECK(kinds_of(widening) == "reorder linear reorder linear reorder linear");
  CHECK(widening.scratch_bytes < sizeof(float) * 2 * 64 * 64);
  CHECK(kinds_of(plan_for(Precision::bf16, Precision::bf16)) == "reorder linear linear linear reorder");
  CHECK(plan_for(Precision::fp16, Precision::bf16).scratch_bytes < sizeof(Bf16) * 2 * 64 * 64);
}

TEST_CASE("copies of constants are made first, kept to the end, and shared by plans of any batch size") {
  const auto plan_for = [](int64_t batch, Precision precision = Precision::bf16) {
    Graph graph;
    const ValueId x = graph.add_input("x", {.shape = {batch, 64}});
    const std::vector weights{graph.add_input("first", {.shape = {64, 64}}),
                              graph.add_input("second", {.shape = {64, 64}})};
    const ValueId y = graph.add(ops::Linear(), {graph.add(ops::Linear(), {x, weights[0]}), weights[1]});
    return plan_of(graph, {x, weights[0], weights[1], y}, {.constants = weights}, {.precision = precision});
  };
  const Plan plan = plan_for(8);
  REQUIRE(kinds_of(plan) == "reorder reorder reorder linear linear reorder");
  REQUIRE(plan.prologue == 2);
  constexpr size_t copy_bytes = 64 * 64 * sizeof(Bf16);
  CHECK(plan.launches[3].inputs[1] == Location{.offset = 0});
  CHECK(plan.launches[4].inputs[1] == Location{.offset = copy_bytes});
  for (const Launch& launch : std::span(plan.launches).subspan(plan.prologue)) {
    for (const Location& written : {launch.outputs[0], launch.workspace}) {
      CHECK((written.binding != Location::scratch || written.offset >= 2 * copy_bytes));
    }
  }
  CHECK(shares_prologue(plan, plan_for(5)));
  CHECK(!shares_prologue(plan_for(8, Precision::fp32), plan));
}

TEST_CASE("a result is accumulated by its kernel if that can, else by an addition, and a sum term by term") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {8, 8}});
  const ValueId by_kernel = graph.add(ops::LinearWeightGradient(), {x, x});
  const ValueId by_addition = graph.add(ops::LinearInputGradient(), {x, x});
  const ValueId sum = ops::add(graph, by_kernel, by_addition);
  const Plan plan = plan_of(graph, {x, sum}, {.accumulated = {sum}});
  REQUIRE(kinds_of(plan) == "linear_weight_gradient linear_input_gradient pointwise");
  const Location result{.binding = 1};
  CHECK(plan.launches[0].outputs[0] == result);
  CHECK(plan.launches[2].inputs == std::vector{result, plan.launches[1].outputs[0]});
  CHECK(plan.launches[2].outputs[0] == result);

  // A kernel that accumulated would leave its other reader the sum in place of its result.
  const ValueId reader = graph.add(ops::Pointwise(relu), {by_kernel});
  const Plan with_reader = plan_of(graph, {x, by_kernel, reader}, {.accumulated = {by_kernel}});
  CHECK(with_reader.launches[0].kernel.accumulated.empty());
  CHECK(with_reader.launches[1].outputs[0] == result);
}

TEST_CASE("a bias gradient joins the op that feeds it, and no later function does") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {8, 8}});
  const ValueId y = graph.add(ops::Linear(), {x, x});
  const ValueId of_rows = graph.add(ops::BiasGradient(1), {y});
  const ValueId of_columns = graph.add(ops::BiasGradient(0), {y});
  const Plan plan =
      plan_of(graph, {x, of_rows, of_columns, graph.add(ops::Pointwise(relu), {y})}, {}, {.epilogues = true});
  CHECK(kinds_of(plan) == "linear bias_gradient pointwise");
  CHECK(plan.launches[0].outputs.at(1) == Location{.binding = 1});
}

// Replays a plan on a map of who wrote each piece of the scratch memory.
void check_nothing_is_overwritten(const Graph& graph, const Plan& plan) {
  std::map<size_t, ValueId> writers;
  const auto pieces = [](const Location& location, size_t bytes) {
    std::vector<size_t> covered;
    for (size_t at = 0; location.binding == Location::scratch && at < bytes; at += buffer_alignment)
      covered.push_back(location.offset + at);
    return covered;
  };
  for (size_t index = 0; index < plan.launches.size(); ++index) {
    const Launch& launch = plan.launches[index];
    const Node& node = graph.nodes()[index];
    const auto write_output = [&] {
      for (const size_t piece : pieces(launch.outputs[0], launch.results[0].type.bytes()))
        writers[piece] = node.outputs[0];
    };
    if (!launch.kernel.may_overwrite_input) write_output();
    for (const size_t piece : pieces(launch.workspace, launch.kernel.workspace_bytes)) writers.erase(piece);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      for (const size_t piece : pieces(launch.inputs[i], graph.values()[node.inputs[i]].type.bytes())) {
        REQUIRE((piece < plan.scratch_bytes && writers.contains(piece) && writers[piece] == node.inputs[i]));
      }
    }
    if (launch.kernel.may_overwrite_input) write_output();
  }
}

TEST_CASE("in random graphs no value is overwritten before its last use") {
  const uint64_t seed = GENERATE(range(0, 30));
  uint64_t draws = 0;
  const auto below = [&](size_t bound) { return random_bits(seed, draws++) % bound; };

  Graph graph;
  std::vector<ValueId> bound{graph.add_input("x", {.shape = {8, 24}})};
  std::vector<ValueId> values = bound;
  for (int node = 0; node < 40; ++node) {
    const ValueId a = values[below(values.size())];
    const ValueId b = values[below(values.size())];
    if (graph.shape(a) == graph.shape(b)) {
      values.push_back(ops::add(graph, a, b));
    } else if (below(2) == 0) {
      values.push_back(graph.add(ops::Pointwise(relu), {a}));
    }
    bound.push_back(
        graph.add_input("weight", {.shape = {static_cast<int64_t>(12 * (1 + below(3))), graph.shape(b).back()}}));
    values.push_back(graph.add(ops::Linear(), {b, bound.back()}));
  }
  check_nothing_is_overwritten(graph, plan_of(graph, bound, {.fuse = false}));
}

}  // namespace
}  // namespace lockstep::compile_test
