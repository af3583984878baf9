#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "aten/dtypes.hpp"
#include "aten/shapes/common.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor filled(Call& c, const Operand& given) {
  for (const char* name : {"self", "size", "stride", "physical_layout"}) c.ignore(name);
  const Operand value = fill_value(given, c.result_dtype());
  if (value.tensor) return expand(reshape(*value.tensor, {}), c.result_shape());
  return ops::full(c.graph(), c.result_shape(), value.number, value.dtype);
}

/// Its elements are computed here, in double precision, as PyTorch does on the CPU.
template <typename Element>
Tensor tabulated(Call& c, Element element) {
  constexpr int64_t most = int64_t{1} << 22;
  const Shape shape = c.result_shape();
  const int64_t count = element_count(shape);
  if (count > most) refuse("makes at most {} elements, but is asked for {}", most, count);
  std::vector<float> floats;
  std::vector<int32_t> integers;
  const bool gives_floats = c.result_dtype() == DType::f32;
  for (int64_t i = 0; i < count; ++i) {
    const double value = element(static_cast<double>(i), static_cast<double>(count));
    if (gives_floats) {
      floats.push_back(static_cast<float>(value));
    } else if (std::abs(value) <= std::numeric_limits<int32_t>::max()) {
      integers.push_back(static_cast<int32_t>(value));
    } else {
      refuse("makes {}, which is beyond 32 bits", value);
    }
  }
  return gives_floats ? ops::constant(c.graph(), shape, floats) : ops::constant(c.graph(), shape, integers);
}

/// An op that makes integers first cuts its bounds to integers.
double bound_of(Call& c, std::string_view name, std::optional<double> fallback = std::nullopt) {
  const double value = c.number(name, fallback);
  return c.result_dtype() == DType::f32 ? value : std::trunc(value);
}

Results counted(Call& c) {
  c.ignore("end");
  const double start = bound_of(c, "start", 0);
  const double step = bound_of(c, "step", 1);
  if (start == 0 && step == 1) return ops::arange(c.graph(), element_count(c.result_shape()));
  return tabulated(c, [&](double i, double) { return start + (step * i); });
}

double evenly_spaced(double start, double end, double i, double count) {
  if (count == 1) return start;
  const double step = (end - start) / (count - 1);
  return i < std::floor(count / 2) ? start + (step * i) : end - (step * (count - 1 - i));
}

/// As `linspace`, or with a base as `logspace`.
Results spaced(Call& c, std::optional<double> base) {
  c.ignore("steps");
  if (!c.is_tensor("start") && !c.is_tensor("end")) {
    const double start = bound_of(c, "start");
    const double end = bound_of(c, "end");
    return tabulated(c, [&](double i, double count) {
      const double value = evenly_spaced(start, end, i, count);
      return base ? std::pow(*base, value) : value;
    });
  }
  const Tensor start = cast(detach(cast(c.tensor("start"), c.result_dtype())), DType::f32);
  const Tensor end = detach(cast(c.tensor("end"), c.result_dtype()));
  const int64_t last = c.result_shape().at(0) - 1;
  const Tensor values = start + ((end - start) * ops::arange(c.graph(), last + 1) / std::max<int64_t>(last, 1));
  return base ? pow(*base, values) : values;
}

Results cosine_window(Call& c, double alpha, double beta) {
  c.ignore("window_length");
  const bool is_periodic = c.flag("periodic", true);
  return tabulated(c, [&](double i, double count) {
    return count == 1 ? 1 : alpha - (beta * std::cos(2 * std::numbers::pi * i / (is_periodic ? count : count - 1)));
  });
}

Results eye(Call& c) {
  const int64_t rows = c.integer("n");
  return one_hot(ops::arange(c.graph(), rows), c.integer("m", rows));
}

/// The rows, then the columns, of the elements on one side of a diagonal.
Results triangle_indices(Call& c, bool is_lower) {
  const int64_t rows = c.integer("row");
  const int64_t columns = c.integer("col");
  constexpr int64_t most = int64_t{1} << 22;
  if (rows > most || element_count({rows, columns}) > most) refuse("lists at most {} elements", most);
  const int64_t offset = c.integer("offset", 0);
  std::vector<int32_t> found_rows;
  std::vector<int32_t> found_columns;
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t column = 0; column < columns; ++column) {
      if (is_lower ? column - row > offset : column - row < offset) continue;
      found_rows.push_back(row);
      found_columns.push_back(column);
    }
  }
  found_rows.insert(found_rows.end(), found_columns.begin(), found_columns.end());
  return ops::constant(c.graph(), {2, std::ssize(found_columns)}, found_rows);
}

}  // namespace

Family creation_rows() {
  return {
      "Making tensors",
      {
          {"zeros zeros_like new_zeros zero", [](Call& c) { return filled(c, 0); }},
          {"empty empty_like new_empty empty_strided new_empty_strided empty_permuted",
           [](Call& c) { return filled(c, 0); }},
          {"ones ones_like new_ones", [](Call& c) { return filled(c, 1); }},
          {"full full_like new_full", [](Call& c) { return filled(c, c.operand("fill_value")); }},
          {"fill", [](Call& c) { return filled(c, c.operand("value")); }},
          {"scalar_tensor", [](Call& c) { return filled(c, c.operand("s")); }},
          {"arange", counted},
          {"linspace", [](Call& c) { return spaced(c, std::nullopt); }},
          {"logspace", [](Call& c) { return spaced(c, c.number("base", 10)); }},
          {"eye", eye},
          {"tril_indices", [](Call& c) { return triangle_indices(c, true); }},
          {"triu_indices", [](Call& c) { return triangle_indices(c, false); }},
          {"hann_window", [](Call& c) { return cosine_window(c, 0.5, 0.5); }},
          {"hamming_window", [](Call& c) { return cosine_window(c, c.number("alpha", 0.54), c.number("beta", 0.46)); }},
      }};
}

}  // namespace lockstep::aten
