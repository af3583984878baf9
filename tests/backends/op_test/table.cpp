#include "backends/op_test/table.hpp"

#include <algorithm>

namespace lockstep::test {
namespace {

// A result may be rounded to 8 bits, and so may something on the way to it.
constexpr double bf16_tolerance = 1.0 / 128;
// Winograd's method rounds each transformed factor. That is about 0.5% of a typical sum, which is 8 in those rows.
constexpr double rounded_points_tolerance = 0.2;

Table model_cases() {
  Table table;
  add_primitive_cases(table);
  add_layer_cases(table);
  add_image_cases(table);
  add_element_cases(table);
  add_token_cases(table);
  add_attention_cases(table);
  add_decoder_cases(table);
  return table;
}

}  // namespace

std::vector<OpCase> op_cases() {
  Table table = model_cases();
  add_step_cases(table);
  return std::move(table.rows);
}

std::vector<OpCase> bf16_op_cases() {
  std::vector<OpCase> rows = model_cases().rows;
  for (OpCase& row : rows) {
    const bool rounds_points = row.name.find("whole panels") != std::string::npos;
    row.tolerance = std::max(row.tolerance, rounds_points ? rounded_points_tolerance : bf16_tolerance);
    row.differentiable = 0;
    for (HostTensor& input : row.inputs) {
      if (input.type.dtype != DType::f32) continue;
      for (float& value : input.values<float>()) value = to_float(to_bf16(value));
    }
  }
  return rows;
}

}  // namespace lockstep::test
