#include "jinja/parser.hpp"

#include "lockstep/core/text.hpp"

namespace lockstep::jinja {

Scope Frame::enter(const Scope& around) const {
  Scope scope = around.inner();
  for (const std::string& name : assigned_first) {
    const Frame* frame = outer;
    while (frame != nullptr && !frame->mentioned.contains(name)) frame = frame->outer;
    if (frame == nullptr) scope.variables.set(name, Undefined{name});
  }
  return scope;
}

void Parser::Nesting::deepen() {
  constexpr int deepest_allowed = 200;
  if (++parser_.depth_ > deepest_allowed) fault("it nests more than {} deep", deepest_allowed);
  parser_.deepest_ = std::max(parser_.deepest_, parser_.depth_);
}

Parser::Parser(std::vector<Token> tokens, std::deque<Frame>& frames, int& line)
    : tokens_(std::move(tokens)), frames_(frames), line_(line) {}

const Token& Parser::take() {
  const Token& token = peek();
  line_ = token.line;
  ++next_;
  return token;
}

bool Parser::is_at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
}

bool Parser::skip(std::string_view word) {
  if (!is_at(word)) return false;
  take();
  return true;
}

void Parser::expect(std::string_view word) {
  if (!skip(word)) unexpected();
}

std::string Parser::expect_name() {
  if (peek().kind != Token::Kind::name) unexpected();
  return take().text;
}

void Parser::expect_end_of_tag() {
  if (peek().kind != Token::Kind::end_tag) unexpected();
  take();
}

void Parser::unexpected() const {
  if (peek().kind == Token::Kind::end) fault("it ends within a block");
  if (peek().kind == Token::Kind::end_tag) fault("a tag ends too early");
  unsupported(quote(peek().text) + " in this place");
}

const Frame& Parser::open_frame() {
  frames_.push_back({.outer = open_frames_.empty() ? nullptr : open_frames_.back()});
  return *open_frames_.emplace_back(&frames_.back());
}

void Parser::note_assignment(const std::string& name) {
  if (frame().mentioned.insert(name).second && frame().open_ifs == 0) frame().assigned_first.push_back(name);
}

}  // namespace lockstep::jinja
