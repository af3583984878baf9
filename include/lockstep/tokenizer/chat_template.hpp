#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/json.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {

/// A model's chat template, found and rendered as by transformers' `apply_chat_template`.
/// Copies are cheap, and any thread may call any method.
class ChatTemplate {
 public:
  /// Refuses files without one. `origin` says in messages where they are from.
  ChatTemplate(const Tokenizer::Files& files, std::string_view origin);

  static bool is_in(const Tokenizer::Files& files);
  /// Makes `source` the only template of `files`.
  static void replace_in(Tokenizer::Files& files, std::string source);
  /// This host's local date, as in "2025-01-31".
  static std::string today();
  /// Stores with `files` what each rendering of a run gets: these keyword arguments, and the date for a template that
  /// prints it. So the run's data stays the same on a later day.
  static void store_settings(Tokenizer::Files& files, const Json& arguments, const std::string& date);
  /// Has transformers stop at this token too. Returns false if it does so already.
  static bool add_stop_token(Tokenizer::Files& files, const Tokenizer& tokenizer, int32_t id);

  /// `arguments` is an object of keyword arguments, such as `tools`, `documents` and `enable_thinking`.
  std::string render(const Json& messages, bool add_generation_prompt, const Json& arguments) const;
  std::string render(const Json& messages, bool add_generation_prompt) const;

  /// Whether a template has this word. It cannot follow a variable or a key that it never names.
  bool mentions(std::string_view word) const;
  /// That of the default template.
  const std::string& source() const;
  /// The stored keyword arguments.
  const Json& arguments() const;
  /// The date that the template prints, if it does, as in "2025-01-31".
  std::optional<std::string> date() const;

  /// The added token that follows the assistant's answer, if there is one.
  std::optional<int32_t> end_of_turn(const Tokenizer& tokenizer) const;
  /// That one, end-of-text, and those at which generation_config.json stops.
  std::vector<int32_t> ids_that_end_a_turn(const Tokenizer& tokenizer) const;

 private:
  struct Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace lockstep
