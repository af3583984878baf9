#include "pt2/formula.hpp"

#include "support/catch.hpp"

namespace lockstep::pt2 {
namespace {

std::optional<double> size_at(std::string_view text, int64_t batch) {
  const auto formula = parse_sympy(text, [](std::string_view name) {
    return name == "s1" ? std::optional(Formula{.is_batch = true}) : std::nullopt;
  });
  return formula ? std::optional(formula->at(batch)) : std::nullopt;
}

std::optional<double> guard_at(std::string_view text, int64_t batch) {
  const auto formula = parse_guard(text, [](std::string_view, size_t axis) {
    return std::optional(axis == 0 ? Formula{.is_batch = true} : Formula{.number = 12});
  });
  return formula ? std::optional(formula->at(batch)) : std::nullopt;
}

TEST_CASE("a size follows SymPy's arithmetic") {
  CHECK(size_at("Add(Mul(Integer(3), Symbol('s1', positive=True, integer=True)), Integer(-1), Integer(5))", 7) == 25);
  CHECK(size_at("FloorDiv(Pow(Symbol('s1'), Integer(2)), Integer(2))", 7) == 24);
  CHECK(size_at("Min(Integer(9), Symbol('s1'), Integer(8))", 7) == 7);
  CHECK(size_at("TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s1'))))", 7) == 10);
  CHECK(size_at("Mul(Rational(1, 2), Symbol('s1'))", 8) == 4);
}

TEST_CASE("a condition follows Python's precedence") {
  CHECK(guard_at("1 + 2*L['x'].size()[0] ** 2 % 5", 3) == 4);
  CHECK(guard_at("-L['x'].size()[0] // 2", 3) == -2);
  CHECK(guard_at("L['b']['x'].size()[1] - L['x'].size()[0] - 1", 3) == 8);
  CHECK(guard_at("2 <= L['x'].size()[0] <= 4", 3) == 1);
  CHECK(guard_at("2 <= L['x'].size()[0] <= 4", 5) == 0);
  CHECK(guard_at("not L['x'].size()[0] == 3 or 0 and 1", 3) == 0);
  CHECK(guard_at("max(1, (L['x'].size()[0] % 2)) == 1", 4) == 1);
}

TEST_CASE("what is no arithmetic on known sizes is not followed") {
  CHECK(!size_at("Symbol('s2')", 1));
  CHECK(!size_at("Gamma(Integer(3))", 1));
  CHECK(!size_at("Integer(3) Integer(4)", 1));
  CHECK(!guard_at("open('x').read()", 1));
  CHECK(!guard_at(std::string(4000, '(') + "1" + std::string(4000, ')'), 1));
  CHECK(!guard_at(std::string(4000, '-') + "1", 1));
}

}  // namespace
}  // namespace lockstep::pt2
