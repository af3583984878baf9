// From the loosest binding to the tightest: if-else, or, and, not, comparisons, + -, ~, * / // %, filters and tests,
// signs, and what follows a dot or is in brackets.

#include <algorithm>
#include <initializer_list>

#include "jinja/builtins.hpp"
#include "jinja/operators.hpp"
#include "jinja/parser.hpp"

namespace lockstep::jinja {
namespace {

using ParseExpression = Expression (*)(Parser&);
using Operations = std::vector<std::pair<std::string, Expression>>;

Expression constant(Value value) {
  return [value = std::move(value)](const Scope&) { return value; };
}

Items evaluate_all(const std::vector<Expression>& expressions, const Scope& scope) {
  Items items;
  items.reserve(expressions.size());
  for (const Expression& expression : expressions) items.push_back(expression(scope));
  return items;
}

Expression sequence_of(std::vector<Expression> items, SequenceKind kind) {
  return [items = std::move(items), kind](const Scope& scope) { return Value(evaluate_all(items, scope), kind); };
}

// Up to the closing bracket, before which there may be a comma.
template <typename ParseOne>
void parse_until(Parser& parser, std::string_view closing, const ParseOne& parse_one) {
  while (!parser.skip(closing)) {
    parse_one();
    if (!parser.is_at(closing)) parser.expect(",");
  }
}

struct ArgumentExpressions {
  std::vector<Expression> positional;
  Operations named;

  Arguments evaluate(const Scope& scope) const {
    Arguments arguments{.rendering = scope.rendering, .positional = evaluate_all(positional, scope)};
    for (const auto& [name, expression] : named) arguments.named.emplace_back(name, expression(scope));
    return arguments;
  }
};

// None, unless a bracket opens.
ArgumentExpressions parse_arguments(Parser& parser) {
  ArgumentExpressions arguments;
  if (!parser.skip("(")) return arguments;
  parse_until(parser, ")", [&] {
    if (parser.is_at("=", 1)) {
      std::string name = parser.expect_name();
      parser.take();
      arguments.named.emplace_back(std::move(name), parse_expression(parser));
    } else {
      if (!arguments.named.empty()) parser.unexpected();
      arguments.positional.push_back(parse_expression(parser));
    }
  });
  return arguments;
}

Expression parse_name(Parser& parser) {
  std::string name = parser.expect_name();
  if (name == "true" || name == "True") return constant(true);
  if (name == "false" || name == "False") return constant(false);
  if (name == "none" || name == "None") return constant(None{});
  if (name == "self" || name == "caller" || name == "varargs" || name == "kwargs") unsupported("the variable " + name);
  parser.frame().mentioned.insert(name);
  return [name = std::move(name)](const Scope& scope) { return scope.find(name); };
}

Expression parse_dict(Parser& parser) {
  std::vector<std::pair<Expression, Expression>> entries;
  parse_until(parser, "}", [&] {
    Expression key = parse_expression(parser);
    parser.expect(":");
    entries.emplace_back(std::move(key), parse_expression(parser));
  });
  return [entries = std::move(entries)](const Scope& scope) {
    Entries values;
    for (const auto& [key, value] : entries) values.emplace_back(key(scope), value(scope));
    return Value(std::move(values));
  };
}

Expression parse_primary(Parser& parser) {
  if (parser.peek().kind == Token::Kind::literal) {
    Value value = parser.take().value;
    while (value.is<std::string>() && parser.peek().value.is<std::string>()) {
      value = value.as_text() + parser.take().text;
    }
    return constant(std::move(value));
  }
  if (parser.skip("(")) {
    Expression inner = parser.is_at(")") ? sequence_of({}, SequenceKind::tuple) : parse_tuple(parser);
    parser.expect(")");
    return inner;
  }
  if (parser.skip("[")) {
    std::vector<Expression> items;
    parse_until(parser, "]", [&] { items.push_back(parse_expression(parser)); });
    return sequence_of(std::move(items), SequenceKind::list);
  }
  return parser.skip("{") ? parse_dict(parser) : parse_name(parser);
}

Expression indexed(Expression object, Expression key) {
  return [object = std::move(object), key = std::move(key)](const Scope& scope) {
    return item_of(object(scope), key(scope));
  };
}

Expression parse_subscript(Parser& parser, Expression object) {
  const auto parse_bound = [&] {
    return parser.is_at(":") || parser.is_at("]") ? constant(None{}) : parse_expression(parser);
  };
  if (parser.is_at("]")) parser.unexpected();
  Expression start = parse_bound();
  if (parser.skip("]")) return indexed(std::move(object), std::move(start));
  parser.expect(":");
  Expression stop = parse_bound();
  Expression step = parser.skip(":") ? parse_bound() : constant(None{});
  parser.expect("]");
  return [object = std::move(object), start = std::move(start), stop = std::move(stop), step = std::move(step)](
             const Scope& scope) { return slice_of(object(scope), start(scope), stop(scope), step(scope)); };
}

Expression parse_attribute(Parser& parser, Expression object) {
  if (parser.peek().value.is<int64_t>()) return indexed(std::move(object), constant(parser.take().value));
  return [object = std::move(object), name = parser.expect_name()](const Scope& scope) {
    return attribute_of(object(scope), name);
  };
}

Expression parse_call(Parser& parser, Expression callee) {
  return [callee = std::move(callee), arguments = parse_arguments(parser)](const Scope& scope) {
    const Value function = callee(scope);
    if (!function.is<Function>()) fault("it cannot call {}", function.describe());
    return (*function.get<Function>())(arguments.evaluate(scope));
  };
}

Expression parse_postfix(Parser& parser, Expression value) {
  for (Parser::Nesting nesting(parser);; nesting.deepen()) {
    if (parser.skip(".")) {
      value = parse_attribute(parser, std::move(value));
    } else if (parser.skip("[")) {
      value = parse_subscript(parser, std::move(value));
    } else if (parser.is_at("(")) {
      value = parse_call(parser, std::move(value));
    } else {
      return value;
    }
  }
}

Expression parse_signed(Parser& parser) {
  const Parser::Nesting nesting(parser);
  if (!parser.is_at("-") && !parser.is_at("+")) return parse_postfix(parser, parse_primary(parser));
  const int64_t sign = parser.take().text == "-" ? -1 : 1;
  return [sign, value = parse_signed(parser)](const Scope& scope) { return calculate("*", sign, value(scope)); };
}

// A test may take one argument without brackets, as in `x is divisibleby 3`.
bool is_at_bare_argument(const Parser& parser) {
  if (parser.is_at("else") || parser.is_at("or") || parser.is_at("and")) return false;
  const Token::Kind kind = parser.peek().kind;
  return kind == Token::Kind::name || kind == Token::Kind::literal || parser.is_at("[") || parser.is_at("{");
}

Expression parse_test(Parser& parser, Expression value) {
  const bool is_negated = parser.skip("not");
  std::string name = parser.expect_name();
  ArgumentExpressions arguments;
  if (is_at_bare_argument(parser)) {
    arguments.positional.push_back(parse_postfix(parser, parse_primary(parser)));
  } else {
    arguments = parse_arguments(parser);
  }
  return [is_negated, value = std::move(value), name = std::move(name),
          arguments = std::move(arguments)](const Scope& scope) {
    const Value tested = value(scope);
    return Value(apply_test(name, tested, arguments.evaluate(scope)) != is_negated);
  };
}

Expression parse_filters(Parser& parser, Expression value) {
  for (Parser::Nesting nesting(parser); parser.skip("|"); nesting.deepen()) {
    std::string name = parser.expect_name();
    value = [value = std::move(value), name = std::move(name),
             arguments = parse_arguments(parser)](const Scope& scope) {
      const Value filtered = value(scope);
      return apply_filter(name, filtered, arguments.evaluate(scope));
    };
  }
  return value;
}

Expression parse_filtered(Parser& parser) {
  Expression value = parse_filters(parser, parse_signed(parser));
  for (Parser::Nesting nesting(parser); parser.skip("is"); nesting.deepen()) {
    value = parse_filters(parser, parse_test(parser, std::move(value)));
  }
  return value;
}

// A list and not a tree, since templates add long chains of strings.
Expression parse_arithmetic(Parser& parser, std::initializer_list<std::string_view> symbols, ParseExpression operand) {
  Expression first = operand(parser);
  Operations rest;
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return parser.is_at(symbol); })) {
    const std::string& symbol = parser.take().text;
    rest.emplace_back(symbol, operand(parser));
  }
  if (rest.empty()) return first;
  return [first = std::move(first), rest = std::move(rest)](const Scope& scope) {
    Value result = first(scope);
    for (const auto& [symbol, next] : rest) result = calculate(symbol, result, next(scope));
    return result;
  };
}

Expression parse_product(Parser& parser) { return parse_arithmetic(parser, {"*", "/", "//", "%"}, parse_filtered); }
Expression parse_concatenation(Parser& parser) { return parse_arithmetic(parser, {"~"}, parse_product); }
Expression parse_sum(Parser& parser) { return parse_arithmetic(parser, {"+", "-"}, parse_concatenation); }

// Empty if none follows.
std::string take_comparison(Parser& parser) {
  if (parser.is_at("in", 1) && parser.skip("not")) return "not " + parser.take().text;
  for (const char* symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
    if (parser.skip(symbol)) return symbol;
  }
  return {};
}

Expression parse_comparison(Parser& parser) {
  Expression first = parse_sum(parser);
  Operations rest;
  for (std::string symbol = take_comparison(parser); !symbol.empty(); symbol = take_comparison(parser)) {
    rest.emplace_back(symbol, parse_sum(parser));
  }
  if (rest.empty()) return first;
  return [first = std::move(first), rest = std::move(rest)](const Scope& scope) -> Value {
    Value left = first(scope);
    for (const auto& [symbol, next] : rest) {
      Value right = next(scope);
      if (!compare(symbol, left, right)) return false;
      left = std::move(right);
    }
    return true;
  };
}

Expression parse_not(Parser& parser) {
  if (!parser.skip("not")) return parse_comparison(parser);
  const Parser::Nesting nesting(parser);
  return [value = parse_not(parser)](const Scope& scope) { return Value(!value(scope).is_true()); };
}

// As in Python, the result is the operand that decides.
Expression parse_logic(Parser& parser, std::string_view word, ParseExpression operand) {
  std::vector<Expression> operands;
  do {
    operands.push_back(operand(parser));
  } while (parser.skip(word));
  if (operands.size() == 1) return std::move(operands.front());
  return [operands = std::move(operands), decides = word == "or"](const Scope& scope) {
    for (size_t i = 0;; ++i) {
      Value value = operands[i](scope);
      if (i + 1 == operands.size() || value.is_true() == decides) return value;
    }
  };
}

Expression parse_and(Parser& parser) { return parse_logic(parser, "and", parse_not); }

}  // namespace

Expression parse_condition(Parser& parser) { return parse_logic(parser, "or", parse_and); }

Expression parse_expression(Parser& parser) {
  Expression value = parse_condition(parser);
  for (Parser::Nesting nesting(parser); parser.skip("if"); nesting.deepen()) {
    Expression condition = parse_condition(parser);
    Expression otherwise = parser.skip("else") ? parse_expression(parser) : constant(Undefined{"else"});
    value = [value = std::move(value), condition = std::move(condition), otherwise = std::move(otherwise)](
                const Scope& scope) { return condition(scope).is_true() ? value(scope) : otherwise(scope); };
  }
  return value;
}

Expression parse_tuple(Parser& parser) {
  std::vector<Expression> items;
  items.push_back(parse_expression(parser));
  if (!parser.is_at(",")) return std::move(items.front());
  while (parser.skip(",") && !parser.is_at(")") && parser.peek().kind != Token::Kind::end_tag) {
    items.push_back(parse_expression(parser));
  }
  return sequence_of(std::move(items), SequenceKind::tuple);
}

}  // namespace lockstep::jinja
