#include "backends/op_test/op_test.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "backends/op_test/finite_differences.hpp"
#include "backends/op_test/run.hpp"
#include "backends/op_test/tensors.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/core/float16.hpp"
#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/normalize.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep::test {
namespace {

constexpr double gradient_tolerance = 2e-3;
constexpr double tf32_tolerance = 5e-2;

// The op between copies. Its tensors then belong to the plan, which lets it work in place, and the 4-D inputs from
// `first_channels_last` on reach it in that layout. The floats reach it in `precision`.
Program between_copies(const OpCase& op_case, size_t first_channels_last, Precision precision) {
  Program program;
  std::vector<TensorType> types;
  std::vector<ValueId> inputs;
  for (const HostTensor& input : op_case.inputs) {
    types.push_back(input.type);
    inputs.push_back(program.add_input(input));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const bool reordered =
        index >= first_channels_last && types[index].shape.size() == 4 && types[index].dtype == DType::f32;
    const ops::Reorder copy(Layout::row_major, reordered ? Layout::channels_last : Layout::row_major, Precision::fp32,
                            types[index].dtype == DType::f32 ? precision : Precision::fp32);
    inputs[index] = program.graph.add(copy, {inputs[index]});
  }
  for (const ValueId output : program.graph.add_node(op_case.op, inputs)) {
    program.results.push_back(program.graph.add(ops::Reorder(Layout::row_major, Layout::row_major), {output}));
  }
  return program;
}

HostTensor identity_of(const Shape& shape) {
  HostTensor identity = HostTensor::zeros("identity", {.shape = shape});
  for (int64_t row = 0; row < shape[0]; ++row) identity.values<float>()[row * (shape[0] + 1)] = 1;
  return identity;
}

// The op before a convolution that changes nothing, so that it may give its result as convolutions take it.
Program before_convolution(const OpCase& op_case) {
  Program program;
  for (const HostTensor& input : op_case.inputs) program.add_input(input);
  const ValueId image = program.graph.add_node(op_case.op, program.inputs).front();
  const int64_t channels = program.graph.shape(image)[1];
  program.results = {
      program.graph.add(ops::Conv2d({}), {image, program.add_input(identity_of({channels, channels, 1, 1}))})};
  return program;
}

using Chain = std::vector<ops::PointwiseFunction>;

// A program that gives `outputs`, but the first only after the functions of `chain`.
Program followed_by(Program program, std::vector<ValueId> outputs, const Chain& chain) {
  RandomTensors random;
  for (const ops::PointwiseFunction function : chain) {
    std::vector<ValueId> inputs{outputs[0]};
    if (ops::takes_operand(function)) inputs.push_back(program.add_input(random.ties(program.graph.shape(outputs[0]))));
    outputs[0] = program.graph.add(ops::Pointwise(function), inputs);
  }
  program.results = std::move(outputs);
  return program;
}

Program with_epilogue(const OpCase& op_case, const Chain& chain) {
  Program program;
  for (const HostTensor& input : op_case.inputs) program.add_input(input);
  const std::vector<ValueId> outputs = program.graph.add_node(op_case.op, program.inputs);
  return followed_by(std::move(program), outputs, chain);
}

std::vector<HostTensor> after_epilogue(std::vector<HostTensor> outputs, const Chain& chain) {
  Program program;
  const ValueId first = program.add_input(outputs[0]);
  outputs[0] = run(*reference::make_backend(), followed_by(std::move(program), {first}, chain)).front();
  return outputs;
}

KernelRequest bare_request(const Backend& backend, const OpCase& op_case) {
  KernelRequest bare{.op = op_case.op.get(), .precision = backend.precision()};
  for (const HostTensor& input : op_case.inputs) bare.inputs.push_back(input.type);
  bare.outputs = op_case.op->infer(bare.inputs);
  return bare;
}

// As in a step's later micro-batches.
Program accumulating(Program program) {
  RandomTensors random;
  for (const ValueId result : program.results) program.sums_so_far[result] = random.ties(program.graph.shape(result));
  return program;
}

std::vector<HostTensor> added_to_sums(std::vector<HostTensor> outputs, const Program& program) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span values = outputs[i].values<float>();
    std::ranges::transform(values, program.sums_so_far.at(program.results[i]).values<float>(), values.begin(),
                           std::plus());
  }
  return outputs;
}

// Whether some of its results are parameters' gradients or running statistics.
bool gives_sums(const Op& op) {
  const std::string_view kind = op.kind();
  const bool is_of_parameters =
      kind.ends_with("weight_gradient") || kind.ends_with("embedding_gradient") || kind == "bias_gradient";
  return (is_of_parameters || kind.ends_with("norm_gradient") || kind.starts_with("batch_norm")) &&
         !op.aliased_input(0);
}

// As in a transformer's backward pass: the result is added to a residual, and goes to a linear layer's gradients. A
// product with the identity hands on the copy that products read, where there are few enough rows for that.
Program before_linear_gradients(const OpCase& op_case) {
  Program program = with_epilogue(op_case, {ops::PointwiseFunction::add});
  const ValueId sum = program.results.front();
  const Shape shape = program.graph.shape(sum);
  program.results.push_back(program.graph.add(ops::BiasGradient(shape.size() - 1), {sum}));
  if (shape.size() == 2 && shape[0] <= 16) {
    const ValueId identity = program.add_input(identity_of({shape[0], shape[0]}));
    program.results.push_back(program.graph.add(ops::LinearWeightGradient(), {sum, identity}));
  }
  // A result that the caller wants has no readers as far as its kernel knows.
  program.results.front() = program.graph.add(ops::Reorder(Layout::row_major, Layout::row_major), {sum});
  return program;
}

// Of the epilogues that models have, those that the back end takes.
std::vector<Chain> epilogues_of(const Backend& backend, const OpCase& op_case) {
  using enum ops::PointwiseFunction;
  const KernelRequest bare = bare_request(backend, op_case);
  std::vector<Chain> chains{{relu},          {gelu},      {gelu_tanh},     {add},
                            {relu_gradient}, {add, relu}, {gelu_gradient}, {add, relu_gradient}};
  std::erase_if(chains, [&](const Chain& chain) {
    KernelRequest request = bare;
    request.epilogue = chain;
    request.inputs.insert(request.inputs.end(), std::ranges::count_if(chain, ops::takes_operand), bare.outputs[0]);
    return !backend.has_kernel(bare) || !backend.takes_epilogue(request);
  });
  return chains;
}

template <typename T>
bool agrees(T actual, T expected, double tolerance) {
  if (actual == expected) return true;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(expected)) return std::isnan(actual);
    return std::isfinite(expected) && std::abs(actual - expected) <= tolerance * (1 + std::abs(expected));
  }
  return false;
}

template <typename T>
void compare_values(const HostTensor& actual, const HostTensor& expected, size_t output, double tolerance) {
  const T* got = actual.values<T>().data();
  const T* wanted = expected.values<T>().data();
  for (int64_t i = 0, count = expected.type.elements(); i < count; ++i) {
    if (agrees(got[i], wanted[i], tolerance)) continue;
    throw std::runtime_error(fmt::format("output {} ({}), element {} is {}, but the reference has {}", output,
                                         to_string(expected.type), i, got[i], wanted[i]));
  }
}

void compare(const std::vector<HostTensor>& actual, const std::vector<HostTensor>& expected, double tolerance) {
  for (size_t output = 0; output < expected.size(); ++output) {
    switch (expected[output].type.dtype) {
      case DType::f32: compare_values<float>(actual[output], expected[output], output, tolerance); break;
      case DType::f64: compare_values<double>(actual[output], expected[output], output, tolerance); break;
      case DType::i32: compare_values<int32_t>(actual[output], expected[output], output, tolerance); break;
      case DType::i64: compare_values<int64_t>(actual[output], expected[output], output, tolerance); break;
      case DType::boolean:
      case DType::u8: compare_values<uint8_t>(actual[output], expected[output], output, tolerance); break;
    }
  }
}

bool reads_a_matrix(const OpCase& op_case) {
  const std::string_view kind = op_case.op->kind();
  const bool may =
      kind == "linear" || kind == "linear_input_gradient" || kind.ends_with("embedding") || kind == "matmul";
  return may && op_case.inputs[1].type.shape.size() == 2;
}

// Input 1 lies in 16 bits, as a frozen weight may. The back end must give what it gives for the same values in fp32.
void check_narrow_weight(Backend& backend, OpCase op_case, Precision precision) {
  const std::span weight = op_case.inputs[1].values<float>();
  std::vector<uint16_t> halves;
  for (float& value : weight) {
    if (!std::isfinite(value)) value = 1;
    if (halves.size() % 7 == 3) value *= 0x1p-15F;  // Denormal in fp16.
    halves.push_back(precision == Precision::bf16 ? to_bf16(value).bits : to_f16(value));
    value = precision == Precision::bf16 ? to_float({halves.back()}) : from_f16(halves.back());
  }
  Program program = with_epilogue(op_case, {});
  const std::vector<HostTensor> widened = run(backend, program);
  const std::span bytes = std::as_bytes(std::span(halves));
  program.data[1].bytes.assign(bytes.begin(), bytes.end());
  program.graph.set_precision(program.inputs[1], precision);
  // For one row, a GPU has a kernel of its own, which sums in another order.
  const bool is_one_row = op_case.inputs[0].type.elements() == op_case.inputs[0].type.shape.back();
  compare(run(backend, program), widened, is_one_row && !backend.is_host() ? op_case.tolerance : 0);
}

void require_in_place(Backend& backend, const OpCase& op_case) {
  const Plan plan = compile_op(op_case.op, std::vector(op_case.inputs.size(), op_case.inputs[0].type), backend);
  if (!plan.launches.at(0).kernel.may_overwrite_input) throw std::runtime_error("the kernel cannot work in place");
}

}  // namespace

std::vector<HostTensor> outputs_of(Backend& backend, const OpCase& op_case) {
  Program program;
  for (const HostTensor& input : op_case.inputs) program.add_input(input);
  program.results = program.graph.add_node(op_case.op, program.inputs);
  for (size_t output = 0; output < program.results.size(); ++output) {
    const std::optional<size_t> input = op_case.op->aliased_input(output);
    if (input && !op_case.op->is_view()) program.results[output] = program.inputs[*input];
  }
  return run(backend, program);
}

std::vector<std::string> faults_of(Backend& backend, const OpCase& op_case, const CheckOptions& options) {
  const std::vector<HostTensor> expected = outputs_of(*reference::make_backend(), op_case);
  const bool rounds_factors =
      options.tf32 &&
      (op_case.name.starts_with("linear") || op_case.name.starts_with("conv2d") || op_case.name.starts_with("matmul"));
  const double tolerance = rounds_factors ? tf32_tolerance : op_case.tolerance;

  std::vector<std::string> faults;
  const auto attempt = [&](std::string_view what, const std::function<void()>& check) {
    try {
      check();
    } catch (const std::exception& error) {
      faults.push_back(fmt::format("{} ({}): {}", op_case.name, what, error.what()));
    }
  };
  const auto attempt_between_copies = [&](std::string_view what, size_t first_channels_last,
                                          Precision precision = Precision::fp32) {
    attempt(what, [&] {
      compare(run(backend, between_copies(op_case, first_channels_last, precision)), expected, tolerance);
    });
  };
  const auto is_image = [&](size_t input) {
    return input < op_case.inputs.size() && op_case.inputs[input].type.shape.size() == 4;
  };

  attempt("alone", [&] {
    const std::vector<HostTensor> actual = outputs_of(backend, op_case);
    compare(actual, expected, tolerance);
    if (outputs_of(backend, op_case) != actual) throw std::runtime_error("a second run gave other bits");
  });
  attempt_between_copies("free to overwrite", op_case.inputs.size());
  if (op_case.op->kind() == ops::Pointwise::name) attempt("in place", [&] { require_in_place(backend, op_case); });
  if (is_image(0)) attempt_between_copies("channels last", 0);
  if (is_image(1)) attempt_between_copies("mixed layouts", 1);
  if (is_image(0) && op_case.op->kind() == ops::Normalize::name) {
    attempt("before a convolution", [&] {
      compare(run(backend, before_convolution(op_case)), expected, options.tf32 ? tf32_tolerance : tolerance);
    });
  }
  if (backend.precision() == Precision::bf16) attempt_between_copies("stored as bf16", 0, Precision::bf16);
  if (reads_a_matrix(op_case)) {
    attempt("a frozen weight in bf16", [&] { check_narrow_weight(backend, op_case, Precision::bf16); });
    attempt("a frozen weight in fp16", [&] { check_narrow_weight(backend, op_case, Precision::fp16); });
  }
  for (const Chain& chain : epilogues_of(backend, op_case)) {
    attempt(
        fmt::format("an epilogue of {} functions, the last number {}", chain.size(), static_cast<int>(chain.back())),
        [&] { compare(run(backend, with_epilogue(op_case, chain)), after_epilogue(expected, chain), tolerance); });
  }
  const auto attempt_program = [&](std::string_view what, const Program& program, double allowed) {
    attempt(what, [&] { compare(run(backend, program), run(*reference::make_backend(), program), allowed); });
  };
  if (gives_sums(*op_case.op)) {
    attempt("accumulating", [&] {
      const Program program = accumulating(with_epilogue(op_case, {}));
      compare(run(backend, program), added_to_sums(expected, program), tolerance);
    });
  }
  if (backend.sums_rows(bare_request(backend, op_case))) {
    const double allowed = options.tf32 ? tf32_tolerance : tolerance;
    attempt_program("before a linear layer's gradients", before_linear_gradients(op_case), allowed);
    attempt_program("accumulating those", accumulating(before_linear_gradients(op_case)), allowed);
  }
  if (op_case.differentiable > 0) {
    attempt("gradient", [&] { check_gradient(backend, op_case, std::max(tolerance, gradient_tolerance)); });
  }
  return faults;
}

}  // namespace lockstep::test
