#include <vector>

#include "backends/op_test/table.hpp"
#include "lockstep/ops/nn/rotary.hpp"
#include "lockstep/ops/nn/swiglu.hpp"
#include "lockstep/ops/norms.hpp"

namespace lockstep::test {
namespace {

constexpr double row_tolerance = 2e-5;

/// Finite differences take a pass for each value, so only small cases get them.
Checks checks_for(const Shape& shape, size_t differentiable) {
  return {row_tolerance, element_count(shape) < 200 ? differentiable : 0};
}

void add_rms_norm_cases(Table& table, std::string_view what, const Shape& shape) {
  const HostTensor dy = table.random.uniform(shape);
  const HostTensor x = table.random.uniform(shape);
  const HostTensor weight = table.random.uniform({shape.back()});
  constexpr double eps = 0.01;  // Large enough to show.
  table.add(ops::RmsNorm(eps), what, {x, weight}, checks_for(shape, 2));
  table.add(ops::RmsNorm(eps), fmt::format("{}, no weight", what), {x}, checks_for(shape, 1));
  table.add(ops::RmsNormGradient(eps, true), what, {dy, x, weight}, checks_for(shape, 3));
  table.add(ops::RmsNormGradient(eps, false), fmt::format("{}, a frozen weight", what), {dy, x, weight},
            {row_tolerance});
  table.add(ops::RmsNormGradient(eps, false), fmt::format("{}, no weight", what), {dy, x}, {row_tolerance});
}

void add_rotary_cases(Table& table, std::string_view what, int64_t tokens, int64_t heads, int64_t width) {
  const Shape shape{2, tokens, heads * width};
  const std::vector inputs{table.random.uniform(shape), table.random.uniform({2, tokens, width})};
  table.add(ops::Rotary(), what, inputs, checks_for(shape, 1));
  table.add(ops::Rotary(true), fmt::format("{}, back", what), inputs, {row_tolerance});
}

void add_swiglu_cases(Table& table, std::string_view what, const Shape& shape, float reach) {
  HostTensor gate = table.random.uniform(shape);
  for (float& value : gate.values<float>()) value *= reach;
  const HostTensor up = table.random.uniform(shape);
  table.add(ops::SwiGlu(), what, {gate, up}, checks_for(shape, 2));
  table.add(ops::SwiGluGradient(), what, {table.random.uniform(shape), gate, up}, {row_tolerance});
}

}  // namespace

void add_decoder_cases(Table& table) {
  add_rms_norm_cases(table, "an odd width", {2, 3, 19});
  add_rms_norm_cases(table, "heads", {1, 23, 3, 16});
  add_rms_norm_cases(table, "wide rows", {3, 2056});
  add_rms_norm_cases(table, "wide, odd rows", {2, 1027});
  add_rotary_cases(table, "narrow heads", 3, 3, 6);
  add_rotary_cases(table, "wide heads", 5, 3, 80);
  add_rotary_cases(table, "one head", 9, 1, 64);
  add_swiglu_cases(table, "a few", {2, 3, 7}, 2);
  add_swiglu_cases(table, "saturated gates", {3, 131}, 200);
  add_swiglu_cases(table, "many", {5, 3303}, 4);
}

}  // namespace lockstep::test
