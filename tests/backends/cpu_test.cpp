#include <hwy/targets.h>

#include <cmath>

#include "backends/op_test/table.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep::test {
namespace {

constexpr int64_t without_avx512 = HWY_AVX3;
constexpr int64_t without_vectors = HWY_AVX3 | HWY_AVX2 | HWY_NEON;

// While it lives, kernels are prepared as on a processor that lacks some instruction sets.
class DisabledTargets {
 public:
  explicit DisabledTargets(int64_t targets) { hwy::DisableTargets(targets); }
  DisabledTargets(const DisabledTargets&) = delete;
  DisabledTargets& operator=(const DisabledTargets&) = delete;
  ~DisabledTargets() { hwy::DisableTargets(0); }
};

void check_all_ops(const BackendOptions& options) {
  const std::unique_ptr<Backend> backend = cpu::make_backend(options);
  for (const OpCase& op_case : options.bf16 ? bf16_op_cases() : op_cases()) {
    const std::vector<std::string> faults = faults_of(*backend, op_case);
    CAPTURE(faults);
    CHECK(faults.empty());
  }
}

bool same_bits(const std::vector<HostTensor>& a, const std::vector<HostTensor>& b) { return a == b; }

}  // namespace

TEST_CASE("the CPU's kernels agree with the reference", "[by_isa]") { check_all_ops({.threads = 1}); }

TEST_CASE("the CPU's kernels agree with the reference on several threads") { check_all_ops({.threads = 3}); }

TEST_CASE("the CPU's kernels agree with the reference in bf16", "[by_isa]") {
  check_all_ops({.threads = GENERATE(1, 3), .bf16 = true});
}

TEST_CASE("the CPU's kernels agree with the reference on narrower vectors", "[by_isa]") {
  const DisabledTargets disabled(GENERATE(without_avx512, without_vectors));
  check_all_ops({.threads = 1, .bf16 = GENERATE(false, true)});
}

TEST_CASE("a product without vector instructions is a slow path") {
  const auto slow_path = [] {
    const std::unique_ptr<Backend> backend = cpu::make_backend({});
    return compile_op(std::make_shared<ops::Linear>(), {{{4, 8}}, {{8, 8}}}, *backend).launches.at(0).kernel.slow_path;
  };
  CHECK(slow_path().empty() == ((hwy::SupportedTargets() & without_vectors) != 0));
  const DisabledTargets disabled(without_vectors);
  CHECK(slow_path() == "this CPU has no AVX2");
}

// These are too large for the table, which simulated CUDA also runs.
TEST_CASE("products of several blocks each way agree with the reference", "[by_isa]") {
  const int threads = GENERATE(1, 3);
  RandomTensors random;
  // Multiples of 1/8 are exact in bf16, and so are their sums in fp32.
  const auto exact = [&](const Shape& shape) {
    HostTensor tensor = random.uniform(shape);
    for (float& value : tensor.values<float>()) value = std::round(8 * value) / 8;
    return tensor;
  };
  const ops::Convolution strided{.window = {.size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}};
  const HostTensor x = exact({9, 130, 8, 8});
  const HostTensor weight = exact({250, 130, 3, 3});
  const HostTensor dy = exact({9, 250, 4, 4});
  const std::vector<OpCase> cases{
      make_case(ops::Linear(), "deep", {exact({135, 1100}), exact({270, 1100}), exact({270})}),
      make_case(ops::LinearInputGradient(), "few rows", {exact({40, 600}), exact({600, 700})}),
      make_case(ops::LinearWeightGradient(), "deep", {exact({530, 135}), exact({530, 950})}),
      make_case(ops::Conv2d(strided), "an image", {x, weight, exact({250})}),
      make_case(ops::Conv2dInputGradient(strided, x.type.shape), "an image", {dy, weight}),
      make_case(ops::Conv2dWeightGradient(strided), "wide", {dy, x}),
      make_case(ops::Conv2dWeightGradient(strided), "deep", {exact({7, 33, 14, 14}), exact({7, 32, 28, 28})})};

  for (OpCase op_case : cases) {
    for (const bool bf16 : {false, true}) {
      const bool is_rounded = bf16 && op_case.name.ends_with("image");
      op_case.tolerance = is_rounded ? 1.0 / 256 : 0;
      const std::vector<std::string> faults =
          faults_of(*cpu::make_backend({.threads = threads, .bf16 = bf16}), op_case);
      CAPTURE(bf16, faults);
      CHECK(faults.empty());
    }
  }
}

TEST_CASE("in bf16, a linear layer's result is rounded for another one, but not for a loss") {
  Graph graph;
  const ValueId x = graph.add_input("x", {.shape = {4, 8}});
  const ValueId weight = graph.add_input("weight", {.shape = {8, 8}});
  const ValueId head = graph.add_input("head", {.shape = {100, 8}});
  const ValueId label = graph.add_input("label", {.shape = {4}, .dtype = DType::i32});
  const ValueId scores = graph.add(ops::Linear(), {graph.add(ops::Linear(), {x, weight}), head});
  const ValueId loss = graph.add(ops::CrossEntropy({}, true), {scores, label});
  const std::unique_ptr<Backend> backend = cpu::make_backend({.bf16 = true});
  const Plan plan = compile(graph, std::vector{x, weight, head, label, loss}, *backend);
  REQUIRE(plan.launches.size() == 3);
  CHECK(plan.launches[0].kernel.output_precision(0) == Precision::bf16);
  CHECK(plan.launches[1].kernel.output_precision(0) == Precision::fp32);
}

TEST_CASE("norms and updates have the same bits for any threads and vectors, so replicas stay equal") {
  for (const OpCase& op_case : op_cases()) {
    if (op_case.op->kind() != "sum_squares" && !op_case.op->kind().ends_with("_update")) continue;
    if (op_case.name.find("NaN") != std::string::npos) continue;  // Its sign and payload may differ.
    CAPTURE(op_case.name);
    const std::vector<HostTensor> expected = outputs_of(*cpu::make_backend({.threads = 1}), op_case);
    CHECK(same_bits(outputs_of(*cpu::make_backend({.threads = 3}), op_case), expected));
    for (const int64_t targets : {without_avx512, without_vectors}) {
      const DisabledTargets disabled(targets);
      CHECK(same_bits(outputs_of(*cpu::make_backend({.threads = 2}), op_case), expected));
    }
  }
}

TEST_CASE("in reproducible mode, no bit depends on the count of threads") {
  const std::unique_ptr<Backend> one = cpu::make_backend({.threads = 1, .reproducible = true});
  const std::unique_ptr<Backend> many = cpu::make_backend({.threads = 4, .reproducible = true});
  for (const OpCase& op_case : op_cases()) {
    CAPTURE(op_case.name);
    CHECK(same_bits(outputs_of(*many, op_case), outputs_of(*one, op_case)));
  }
}

TEST_CASE("denormal numbers count as 0 on every thread of a kernel, but not for its caller") {
  const auto filled = [](const Shape& shape, float value) {
    return floats(shape, std::vector(element_count(shape), value));
  };
  const HostTensor tiny = filled({300, 300}, 1e-40F);
  const OpCase sum = make_case(ops::Pointwise(ops::PointwiseFunction::add), "", {tiny, tiny});
  const OpCase product = make_case(ops::Linear(), "", {tiny, filled({300, 300}, 1e10F)});
  const std::unique_ptr<Backend> backend = cpu::make_backend({.threads = 3});
  CHECK(same_bits(outputs_of(*backend, sum), {filled({300, 300}, 0)}));
  CHECK(same_bits(outputs_of(*backend, product), {filled({300, 300}, 0)}));
  CHECK(tiny.values<float>()[0] * 1e10F > 0);
}

TEST_CASE("a label without a score is an error, not a stray write") {
  const int32_t label = GENERATE(-1, 2);
  const OpCase loss = make_case(ops::CrossEntropy({}, true), "", {floats({1, 2}, {1, 2}), labels({1}, {label})});
  CHECK_THAT(error_of([&] { outputs_of(*cpu::make_backend({}), loss); }, ExitCode::bug),
             ContainsSubstring("a score for each label"));
}

}  // namespace lockstep::test
