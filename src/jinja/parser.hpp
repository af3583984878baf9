#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "jinja/lexer.hpp"
#include "jinja/rendering.hpp"

namespace lockstep::jinja {

/// The names of the template, of a loop's body or of a macro. Jinja settles before a run where each one is looked up.
struct Frame {
  const Frame* outer = nullptr;
  std::set<std::string> mentioned;
  std::vector<std::string> assigned_first;  ///< Those whose first mention is a `set` outside any `if`.
  int open_ifs = 0;

  /// A name that is assigned first hides the caller's variable from the start, unless an outer frame mentions it.
  Scope enter(const Scope& around) const;
};

/// The tokens that are left, and the frames so far. Statements point to their frames.
class Parser {
 public:
  /// Parsing and running both recurse, so each level of nesting is counted while one of these lives.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser), outer_depth_(parser.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = outer_depth_; }

    void deepen();

   private:
    Parser& parser_;
    int outer_depth_;
  };

  Parser(std::vector<Token> tokens, std::deque<Frame>& frames, int& line);

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& take();
  /// Whether a token is this name or symbol.
  bool is_at(std::string_view word, size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  void expect_end_of_tag();
  [[noreturn]] void unexpected() const;

  Frame& frame() const { return *open_frames_.back(); }
  const Frame& open_frame();
  void close_frame() { open_frames_.pop_back(); }
  void note_assignment(const std::string& name);
  /// The deepest nesting so far.
  int deepest() const { return deepest_; }

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
  std::deque<Frame>& frames_;
  std::vector<Frame*> open_frames_;
  int& line_;
  int depth_ = 0;
  int deepest_ = 0;
};

Expression parse_expression(Parser& parser);
/// One that may be a tuple without brackets.
Expression parse_tuple(Parser& parser);
/// One that ends before an `if`, as in the tags `if` and `for`.
Expression parse_condition(Parser& parser);

Statement parse_template(Parser& parser);

}  // namespace lockstep::jinja
