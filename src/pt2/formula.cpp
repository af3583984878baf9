#include "pt2/formula.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "lockstep/core/error.hpp"

namespace lockstep::pt2 {
namespace {

constexpr size_t longest_formula = 8192;
constexpr int deepest_formula = 64;

// By SymPy's, PyTorch's and Python's names.
Formula::Function function_named(std::string_view name) {
  using Function = Formula::Function;
  static const auto table = [] {
    std::map<std::string_view, Function> named;
    const auto add = [&](std::initializer_list<std::string_view> names, Function function) {
      for (const std::string_view each : names) named[each] = function;
    };
    add({"Add", "+"}, [](double a, double b) { return a + b; });
    add({"-"}, [](double a, double b) { return a - b; });
    add({"Mul", "*"}, [](double a, double b) { return a * b; });
    add({"Rational", "IntTrueDiv", "FloatTrueDiv", "/"}, [](double a, double b) { return a / b; });
    add({"FloorDiv", "CleanDiv", "//"}, [](double a, double b) { return std::floor(a / b); });
    add({"CeilDiv"}, [](double a, double b) { return std::ceil(a / b); });
    add({"Mod", "PythonMod", "%"}, [](double a, double b) { return a - b * std::floor(a / b); });
    add({"Pow", "PowByNatural", "FloatPow", "**"}, [](double a, double b) { return std::pow(a, b); });
    add({"Min", "min"}, [](double a, double b) { return std::min(a, b); });
    add({"Max", "max"}, [](double a, double b) { return std::max(a, b); });
    add({"Integer", "Float", "ToFloat", "Identity", "float", "torch.sym_float"}, [](double a, double) { return a; });
    add({"Abs", "abs"}, [](double a, double) { return std::abs(a); });
    add({"floor", "FloorToInt", "math.floor"}, [](double a, double) { return std::floor(a); });
    add({"ceiling", "CeilToInt", "math.ceil"}, [](double a, double) { return std::ceil(a); });
    add({"TruncToInt", "int", "math.trunc"}, [](double a, double) { return std::trunc(a); });
    add({"RoundToInt", "round"}, [](double a, double) { return std::nearbyint(a); });
    add({"OpaqueUnaryFn_sqrt", "math.sqrt"}, [](double a, double) { return std::sqrt(a); });
    add({"==", "not"}, [](double a, double b) -> double { return a == b ? 1 : 0; });
    add({"!="}, [](double a, double b) -> double { return a != b ? 1 : 0; });
    add({"<"}, [](double a, double b) -> double { return a < b ? 1 : 0; });
    add({"<="}, [](double a, double b) -> double { return a <= b ? 1 : 0; });
    add({">"}, [](double a, double b) -> double { return a > b ? 1 : 0; });
    add({">="}, [](double a, double b) -> double { return a >= b ? 1 : 0; });
    add({"and"}, [](double a, double b) { return a != 0 ? b : a; });
    add({"or"}, [](double a, double b) { return a != 0 ? a : b; });
    return named;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

// Both notations are Python's expressions, so one grammar reads them.
class FormulaParser {
 public:
  FormulaParser(std::string_view text, Symbols symbols, InputSizes sizes)
      : rest_(text), symbols_(std::move(symbols)), sizes_(std::move(sizes)) {}

  std::optional<Formula> whole() {
    if (rest_.size() > longest_formula) return std::nullopt;
    try {
      Formula formula = expression();
      require(rest_.empty());
      return formula;
    } catch (const NotFollowed&) {
      return std::nullopt;
    }
  }

 private:
  struct NotFollowed : std::exception {};

  static void require(bool holds) {
    if (!holds) throw NotFollowed();
  }

  static Formula known(std::optional<Formula> formula) {
    if (!formula) throw NotFollowed();
    return *std::move(formula);
  }

  template <typename... Operands>
  static Formula applied(std::string_view name, Operands... operands) {
    Formula formula{.function = function_named(name)};
    require(formula.function != nullptr);
    (formula.operands.push_back(std::move(operands)), ...);
    return formula;
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> take_any(std::initializer_list<std::string_view> tokens) {
    for (const std::string_view token : tokens) {
      if (take(token)) return token;
    }
    return std::nullopt;
  }

  std::string_view take_until(std::string_view end) {
    const std::string_view before = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(before.size());
    require(take(end));
    return before;
  }

  Formula chain(std::initializer_list<std::string_view> operators, Formula (FormulaParser::*operand)()) {
    Formula left = (this->*operand)();
    for (int length = 0; const auto name = take_any(operators); ++length) {
      require(length < deepest_formula);
      left = applied(*name, std::move(left), (this->*operand)());
    }
    return left;
  }

  Formula nested(Formula (FormulaParser::*rule)()) {
    require(++depth_ <= deepest_formula);
    Formula inner = (this->*rule)();
    --depth_;
    return inner;
  }

  Formula expression() { return chain({"or"}, &FormulaParser::conjunction); }
  Formula conjunction() { return chain({"and"}, &FormulaParser::negation); }
  Formula negation() { return take("not") ? applied("not", nested(&FormulaParser::negation)) : comparison(); }
  Formula sum() { return chain({"+", "-"}, &FormulaParser::product); }
  Formula product() { return chain({"*", "//", "/", "%"}, &FormulaParser::power); }

  // Python's a < b < c is a < b and b < c.
  Formula comparison() {
    Formula left = sum();
    Formula all = applied("and", Formula{.number = 1});
    while (const auto name = take_any({"==", "!=", "<=", ">=", "<", ">"})) {
      Formula right = sum();
      all.operands.push_back(applied(*name, std::move(left), right));
      require(all.operands.size() <= 2 || right.operands.empty());  // Or copies of copies would double at each depth.
      left = std::move(right);
    }
    return all.operands.size() == 1 ? left : all;
  }

  Formula power() {
    if (take("-")) return applied("-", Formula{}, nested(&FormulaParser::power));
    Formula base = atom();
    return take("**") ? applied("**", std::move(base), nested(&FormulaParser::power)) : base;
  }

  Formula atom() {
    if (take("(")) {
      Formula inner = nested(&FormulaParser::expression);
      require(take(")"));
      return inner;
    }
    if (take("Symbol('")) return symbol();
    if (take("Float('")) {
      Formula value = number();
      take_until(")");
      return value;
    }
    if (rest_.starts_with("L[")) return input_size();
    return !rest_.empty() && std::isalpha(static_cast<unsigned char>(rest_.front())) != 0 ? call() : number();
  }

  Formula number() {
    Formula value;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value.number);
    require(error == std::errc());
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Formula symbol() {
    const std::string_view name = take_until("'");
    take_until(")");
    return known(symbols_ ? symbols_(name) : std::nullopt);
  }

  Formula input_size() {
    const std::string_view input = take_until(".size()[").substr(1);
    const double axis = number().number;
    require(take("]") && axis >= 0 && axis < 64);
    return known(sizes_ ? sizes_(input, static_cast<size_t>(axis)) : std::nullopt);
  }

  Formula call() {
    Formula formula = applied(take_until("("));
    do {
      formula.operands.push_back(nested(&FormulaParser::expression));
    } while (take(","));
    require(take(")"));
    return formula;
  }

  std::string_view rest_;
  Symbols symbols_;
  InputSizes sizes_;
  int depth_ = 0;
};

}  // namespace

double Formula::at(int64_t batch) const {
  if (function == nullptr) return is_batch ? static_cast<double>(batch) : number;
  double result = operands.front().at(batch);
  if (operands.size() == 1) return function(result, 0);
  for (size_t index = 1; index < operands.size(); ++index) result = function(result, operands[index].at(batch));
  return result;
}

bool Formula::depends_on_batch() const { return is_batch || std::ranges::any_of(operands, &Formula::depends_on_batch); }

std::optional<Formula> parse_sympy(std::string_view text, const Symbols& symbols) {
  return FormulaParser(text, symbols, nullptr).whole();
}

std::optional<Formula> parse_guard(std::string_view text, const InputSizes& sizes) {
  return FormulaParser(text, nullptr, sizes).whole();
}

bool Size::is_batch() const { return formula_ && formula_->is_batch; }

int64_t Size::at(int64_t batch) const {
  if (depends_on_data()) {
    refuse(
        "has a shape that depends on the data, but every shape must be known before the first step\n  Keep the shape, "
        "and "
        "mask the values: in place of x[mask].mean(), write (x * mask).sum() / mask.sum(), or use torch.where.");
  }
  if (!formula_) return number_;
  const double value = formula_->at(batch);
  if (value != std::floor(value) || value < 0 || value > 0x1p53) {
    refuse("has a size of {} for a batch of {}", value, batch);
  }
  return static_cast<int64_t>(value);
}

Shape sizes_at(std::span<const Size> sizes, int64_t batch) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(size.at(batch));
  return shape;
}

}  // namespace lockstep::pt2
