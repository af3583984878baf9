#pragma once

// An archive has arithmetic on sizes in two notations. Both are parsed here, and never run as Python.

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "lockstep/pt2/size.hpp"

namespace lockstep::pt2 {

/// A function of the batch size. A truth value is 0 or 1.
struct Size::Formula {
  using Function = double (*)(double, double);

  bool is_batch = false;
  double number = 0;
  /// Is folded over the operands from the left. A lone operand comes with a 0.
  Function function = nullptr;
  std::vector<Formula> operands;

  double at(int64_t batch) const;
  bool depends_on_batch() const;
};

using Formula = Size::Formula;

/// What a symbol stands for, if that is known.
using Symbols = std::function<std::optional<Formula>(std::string_view name)>;
/// The size of an input, which is named as in `['batch']['ids']`, if that is known.
using InputSizes = std::function<std::optional<Formula>(std::string_view input, size_t axis)>;

/// SymPy's `srepr`: "Mul(Integer(3), Symbol('s45', positive=True, integer=True))". None if it cannot be followed.
std::optional<Formula> parse_sympy(std::string_view text, const Symbols& symbols);
/// One of `guards_code`: "(L['x'].size()[0] % 2) == 0". None if it cannot be followed.
std::optional<Formula> parse_guard(std::string_view text, const InputSizes& sizes);

}  // namespace lockstep::pt2
