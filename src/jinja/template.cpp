#include "lockstep/jinja/template.hpp"

#include <nlohmann/json.hpp>

#include "jinja/builtins.hpp"
#include "jinja/parser.hpp"

namespace lockstep::jinja {

struct Template::Parsed {
  std::deque<Frame> frames;
  Statement body;
};

Template::Template(std::string_view source, std::string origin) : origin_(std::move(origin)) {
  int line = 1;
  try {
    auto parsed = std::make_shared<Parsed>();
    Parser parser(tokenize(source, line), parsed->frames, line);
    parsed->body = parse_template(parser);
    parsed_ = std::move(parsed);
  } catch (const Fault& why) {
    refuse("{} cannot be read at its line {}: {}", origin_, line, why.what());
  }
}

std::string Template::render(const Json& variables, const std::tm& now) const {
  Rendering rendering{.now = now};
  try {
    Scope given{.rendering = rendering, .variables = global_functions()};
    for (const auto& entry : variables.items()) given.variables.set(entry.key(), Value::from_json(entry.value()));
    std::string output;
    parsed_->body(given, output);
    return output;
  } catch (const Fault& why) {
    refuse("{} stops at its line {}: {}", origin_, rendering.line, why.what());
  }
}

}  // namespace lockstep::jinja
