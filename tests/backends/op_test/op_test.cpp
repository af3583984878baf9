#include "backends/op_test/op_test.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "backends/op_test/finite_differences.hpp"
#include "backends/op_test/run.hpp"
#include "lockstep/backends/reference/backend.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep::test {
namespace {

constexpr double gradient_tolerance = 2e-3;
constexpr double tf32_tolerance = 5e-2;

// The op between copies. Its tensors then belong to the plan, which lets it work in place, and the 4-D inputs from
// `first_channels_last` on reach it in that layout.
Program between_copies(const OpCase& op_case, size_t first_channels_last) {
  Program program;
  std::vector<TensorType> types;
  std::vector<ValueId> inputs;
  for (const HostTensor& input : op_case.inputs) {
    types.push_back(input.type);
    inputs.push_back(program.add_input(input));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const bool reordered = index >= first_channels_last && types[index].shape.size() == 4;
    const ops::Reorder copy(Layout::row_major, reordered ? Layout::channels_last : Layout::row_major);
    inputs[index] = program.graph.add(copy, {inputs[index]});
  }
  for (const ValueId output : program.graph.add_node(op_case.op, inputs)) {
    program.results.push_back(program.graph.add(ops::Reorder(Layout::row_major, Layout::row_major), {output}));
  }
  return program;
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
    }
  }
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
      options.tf32 && (op_case.name.starts_with("linear") || op_case.name.starts_with("conv2d"));
  const double tolerance = rounds_factors ? tf32_tolerance : op_case.tolerance;

  std::vector<std::string> faults;
  const auto attempt = [&](std::string_view what, const std::function<void()>& check) {
    try {
      check();
    } catch (const std::exception& error) {
      faults.push_back(fmt::format("{} ({}): {}", op_case.name, what, error.what()));
    }
  };
  const auto attempt_between_copies = [&](std::string_view what, size_t first_channels_last) {
    attempt(what, [&] { compare(run(backend, between_copies(op_case, first_channels_last)), expected, tolerance); });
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
  if (op_case.differentiable > 0) {
    attempt("gradient", [&] { check_gradient(backend, op_case, std::max(tolerance, gradient_tolerance)); });
  }
  return faults;
}

}  // namespace lockstep::test
