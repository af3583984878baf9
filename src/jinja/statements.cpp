#include <algorithm>
#include <initializer_list>

#include "jinja/parser.hpp"
#include "jinja/printing.hpp"

namespace lockstep::jinja {
namespace {

/// What the tags around a statement allow.
struct Place {
  bool in_loop = false;
  bool at_top = true;
};

// Stops at the name of a tag in `ends`, or without any at the template's end.
Statement parse_body(Parser& parser, Place place, std::initializer_list<std::string_view> ends);

Statement parse_block(Parser& parser, Place place, std::string_view end) {
  parser.expect_end_of_tag();
  Statement body = parse_body(parser, place, {end});
  parser.take();
  return body;
}

// A block with variables of its own.
Statement parse_scoped_block(Parser& parser, std::string_view end) {
  const Frame& frame = parser.open_frame();
  Statement body = parse_block(parser, {.at_top = false}, end);
  parser.close_frame();
  return [&frame, body = std::move(body)](Scope& around, std::string& output) {
    Scope scope = frame.enter(around);
    return body(scope, output);
  };
}

/// One name, or several that unpack a value.
struct Target {
  std::vector<std::string> names;

  void assign(Scope& scope, Value value) const {
    if (names.size() == 1) return scope.variables.set(names.front(), std::move(value));
    Items items = value.iterate();
    if (items.size() != names.size()) fault("it unpacks {} values into {} names", items.size(), names.size());
    for (size_t i = 0; i < names.size(); ++i) scope.variables.set(names[i], std::move(items[i]));
  }
};

Target parse_target(Parser& parser) {
  const bool in_brackets = parser.skip("(");
  Target target;
  do {
    target.names.push_back(parser.expect_name());
  } while (parser.skip(","));
  if (in_brackets) parser.expect(")");
  return target;
}

Statement parse_if(Parser& parser, Place place) {
  ++parser.frame().open_ifs;
  std::vector<std::pair<Expression, Statement>> branches;
  do {
    const int line = parser.peek().line;
    Expression condition = [line, test = parse_condition(parser)](const Scope& scope) {
      scope.rendering.line = line;
      return test(scope);
    };
    parser.expect_end_of_tag();
    branches.emplace_back(std::move(condition), parse_body(parser, place, {"elif", "else", "endif"}));
  } while (parser.skip("elif"));
  if (parser.take().text == "else") branches.emplace_back(nullptr, parse_block(parser, place, "endif"));
  --parser.frame().open_ifs;
  return [branches = std::move(branches)](Scope& scope, std::string& output) {
    for (const auto& [condition, body] : branches) {
      if (!condition || condition(scope).is_true()) return body(scope, output);
    }
    return Flow::go_on;
  };
}

struct ForLoop {
  Target target;
  Expression source;
  Expression filter;
  const Frame* frame = nullptr;
  Statement body;
  Statement otherwise;

  bool lets_by(const Value& item, const Scope& around) const {
    around.rendering.count_repeat();
    if (!filter) return true;
    Scope scope = around.inner();
    target.assign(scope, item);
    return filter(scope).is_true();
  }

  Flow operator()(Scope& around, std::string& output) const {
    Items items = source(around).iterate();
    auto next = items.begin();
    Loop loop([&]() -> std::optional<Value> {
      next = std::find_if(next, items.end(), [&](const Value& item) { return lets_by(item, around); });
      return next != items.end() ? std::optional(std::move(*next++)) : std::nullopt;
    });
    // Jinja runs the `else` unless some pass has reached the end of the body.
    bool has_completed = false;
    while (std::optional<Value> item = loop.advance()) {
      Scope scope = frame->enter(around);
      scope.variables.set("loop", Value(&loop));
      target.assign(scope, std::move(*item));
      const Flow flow = body(scope, output);
      if (flow == Flow::break_loop) break;
      has_completed = has_completed || flow == Flow::go_on;
    }
    return has_completed || !otherwise ? Flow::go_on : otherwise(around, output);
  }
};

Statement parse_for(Parser& parser) {
  ForLoop loop{.target = parse_target(parser)};
  parser.expect("in");
  loop.source = parse_condition(parser);
  if (parser.skip("if")) {
    parser.open_frame();
    loop.filter = parse_expression(parser);
    parser.close_frame();
  }
  parser.expect_end_of_tag();
  loop.frame = &parser.open_frame();
  parser.frame().mentioned.insert(loop.target.names.begin(), loop.target.names.end());
  loop.body = parse_body(parser, {.in_loop = true, .at_top = false}, {"else", "endfor"});
  parser.close_frame();
  if (parser.take().text == "else") loop.otherwise = parse_scoped_block(parser, "endfor");
  return loop;
}

// What follows the target of a `set`: a value, or a block whose text it is.
Expression parse_assigned(Parser& parser) {
  if (parser.skip("=")) return parse_tuple(parser);
  return [body = parse_scoped_block(parser, "endset")](const Scope& around) {
    Scope scope = around.inner();
    std::string text;
    body(scope, text);
    return Value(std::move(text));
  };
}

Statement parse_set_attribute(Parser& parser) {
  std::string name = parser.expect_name();
  parser.frame().mentioned.insert(name);
  parser.expect(".");
  std::string attribute = parser.expect_name();
  return [name = std::move(name), attribute = std::move(attribute), assigned = parse_assigned(parser)](Scope& scope,
                                                                                                       std::string&) {
    const Value space = scope.find(name);
    if (!space.is<Namespace*>()) fault("it sets an attribute of {}, which is no namespace", space.describe());
    Value value = assigned(scope);
    Bulk().add(value);
    (*space.get<Namespace*>())->set(attribute, std::move(value));
    return Flow::go_on;
  };
}

Statement parse_set(Parser& parser) {
  if (parser.is_at(".", 1)) return parse_set_attribute(parser);
  Target target = parse_target(parser);
  Expression assigned = parse_assigned(parser);
  for (const std::string& name : target.names) parser.note_assignment(name);
  return [target = std::move(target), assigned = std::move(assigned)](Scope& scope, std::string&) {
    target.assign(scope, assigned(scope));
    return Flow::go_on;
  };
}

struct Macro {
  std::string name;
  std::vector<std::string> parameters;
  std::vector<Expression> defaults;  ///< Null for a parameter without one.
  const Frame* frame = nullptr;
  Statement body;
  int depth = 0;  ///< No call of it nests deeper.

  Value call(const Scope& top, const Arguments& arguments) const {
    constexpr int deepest = 1000;
    Rendering& rendering = top.rendering;
    rendering.count_repeat();
    rendering.depth += depth;
    if (rendering.depth > deepest) fault("its macros call each other too deeply");
    const int line = rendering.line;
    const std::vector<const Value*> given = arguments.bind(parameters);
    Scope scope = frame->enter(top);
    for (size_t i = 0; i < given.size(); ++i) {
      scope.variables.set(parameters[i], given[i] != nullptr ? *given[i] : Undefined{parameters[i]});
    }
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == nullptr && defaults[i]) scope.variables.set(parameters[i], defaults[i](scope));
    }
    std::string text;
    body(scope, text);
    rendering.depth -= depth;
    rendering.line = line;
    return text;
  }

  // Macros are only defined at the top, whose scope outlives every call.
  Flow operator()(Scope& top, std::string& /*output*/) const {
    top.variables.set(name, Value(Function([this, &top](const Arguments& arguments) { return call(top, arguments); })));
    return Flow::go_on;
  }
};

Statement parse_macro(Parser& parser) {
  Macro macro{.name = parser.expect_name()};
  parser.note_assignment(macro.name);
  macro.frame = &parser.open_frame();
  parser.expect("(");
  while (!parser.skip(")")) {
    if (!macro.parameters.empty()) parser.expect(",");
    parser.frame().mentioned.insert(macro.parameters.emplace_back(parser.expect_name()));
    macro.defaults.push_back(parser.skip("=") ? parse_expression(parser) : nullptr);
  }
  macro.body = parse_block(parser, {.at_top = false}, "endmacro");
  macro.depth = std::max(parser.deepest(), 1);
  parser.close_frame();
  return macro;
}

Statement parse_tag(Parser& parser, Place place) {
  const std::string name = parser.expect_name();
  if (name == "if") return parse_if(parser, place);
  if (name == "for") return parse_for(parser);
  if (name == "set") return parse_set(parser);
  if (name == "macro" && place.at_top) return parse_macro(parser);
  // transformers' mark around an assistant's text.
  if (name == "generation") return parse_scoped_block(parser, "endgeneration");
  if ((name == "break" || name == "continue") && place.in_loop) {
    return [flow = name == "break" ? Flow::break_loop : Flow::continue_loop](Scope&, std::string&) { return flow; };
  }
  unsupported(fmt::format("the tag {} here", name));
}

// `first` is taken already.
Statement parse_statement(Parser& parser, Place place, const Token& first) {
  if (first.kind == Token::Kind::text) {
    return [text = first.text](Scope&, std::string& output) {
      output += text;
      return Flow::go_on;
    };
  }
  Statement statement;
  if (first.kind == Token::Kind::begin_statement) {
    statement = parse_tag(parser, place);
  } else {
    statement = [value = parse_tuple(parser)](Scope& scope, std::string& output) {
      output += to_text(value(scope));
      return Flow::go_on;
    };
  }
  parser.expect_end_of_tag();
  return statement;
}

Statement parse_body(Parser& parser, Place place, std::initializer_list<std::string_view> ends) {
  const Parser::Nesting nesting(parser);
  std::vector<std::pair<int, Statement>> statements;
  while (parser.peek().kind != Token::Kind::end || ends.size() > 0) {
    if (parser.peek().kind == Token::Kind::end) parser.unexpected();
    const Token& first = parser.take();
    const auto is_next = [&](std::string_view name) { return parser.is_at(name); };
    if (first.kind == Token::Kind::begin_statement && std::ranges::any_of(ends, is_next)) break;
    statements.emplace_back(first.line, parse_statement(parser, place, first));
  }
  return [statements = std::move(statements)](Scope& scope, std::string& output) {
    for (const auto& [line, statement] : statements) {
      scope.rendering.line = line;
      if (const Flow flow = statement(scope, output); flow != Flow::go_on) return flow;
      check_size(output.size());
    }
    return Flow::go_on;
  };
}

}  // namespace

Statement parse_template(Parser& parser) {
  const Frame& frame = parser.open_frame();
  return [&frame, body = parse_body(parser, {}, {})](Scope& given, std::string& output) {
    Scope scope = frame.enter(given);
    return body(scope, output);
  };
}

}  // namespace lockstep::jinja
