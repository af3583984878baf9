#include "tokenizer/pre_tokenizer.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/utf8.hpp"
#include "tokenizer/byte_level.hpp"
#include "tokenizer/normalizer.hpp"

namespace lockstep::tokenizers {
namespace {

// Splitting recurses once for each.
constexpr size_t most_steps = 100;

Regex gpt2_words() {
  return Regex(
      fmt::format(R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}++| ?\p{{N}}++| ?[^{0}\p{{L}}\p{{N}}]++|[{0}]+(?![^{0}])|[{0}]++)",
                  white_space));
}

Regex punctuation() { return Regex(R"([$+<=>^`|~\p{P}])"); }

Regex spaces() { return Regex(fmt::format("[{}]+", white_space)); }

AlignedText spelt_as_letters(AlignedView source) {
  AlignedText letters;
  for (const char& byte : source.text) letters.append_for(source.slice({&byte, 1}), letter_of(byte));
  return letters;
}

}  // namespace

Metaspace::Metaspace(const Part& step) : replacement(step["replacement"].text()) {
  if (replacement.empty() || first_character(replacement) != replacement) {
    step["replacement"].reject("must be one character");
  }
  const std::string scheme = step["prepend_scheme"].text_or("always");
  if (scheme == "never" || !step["add_prefix_space"].flag_or(true)) {
    prepend = Prepend::never;
  } else if (scheme == "first") {
    prepend = Prepend::first;
  } else if (scheme != "always") {
    step["prepend_scheme"].reject_as_unsupported();
  }
}

PreTokenizer::PreTokenizer(const Part& description) {
  for (const Part& step : description.steps("pretokenizers")) {
    add(step);
    if (steps_.size() > most_steps) description.reject(fmt::format("has more than {} steps", most_steps));
  }
}

bool PreTokenizer::has(Step::Kind kind) const { return std::ranges::count(steps_, kind, &Step::kind) > 0; }

PreTokenizer::Behavior PreTokenizer::read_behavior(const Part& name) {
  const std::string text = name.text_or("Isolated");
  if (text == "Removed") return Behavior::removed;
  if (text == "Isolated") return Behavior::isolated;
  if (text == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (text == "MergedWithNext") return Behavior::merged_with_next;
  if (text == "Contiguous") return Behavior::contiguous;
  name.reject_as_unsupported();
}

void PreTokenizer::add_metaspace(const Part& step) {
  const auto [mark, prepend] = Metaspace(step);
  steps_.push_back({.kind = Step::Kind::replace, .pattern = Regex::literal(" "), .content = mark});
  if (prepend == Metaspace::Prepend::always) steps_.push_back({.kind = Step::Kind::prefix, .content = mark});
  if (prepend == Metaspace::Prepend::first) steps_.push_back({.kind = Step::Kind::prefix_at_start, .content = mark});
  if (step["split"].flag_or(true)) {
    steps_.push_back({.pattern = Regex::literal(mark), .behavior = Behavior::merged_with_next});
  }
}

void PreTokenizer::add(const Part& step) {
  const std::string& type = step["type"].text();
  if (type == "ByteLevel") {
    if (step["add_prefix_space"].flag_or(false)) steps_.push_back({.kind = Step::Kind::prefix, .content = " "});
    if (step["use_regex"].flag_or(true)) steps_.push_back({.pattern = gpt2_words()});
    steps_.push_back({.kind = Step::Kind::spell_bytes});
  } else if (type == "Metaspace") {
    add_metaspace(step);
  } else if (type == "BertPreTokenizer") {
    steps_.push_back({.pattern = spaces(), .behavior = Behavior::removed});
    steps_.push_back({.pattern = punctuation()});
  } else if (type == "Split") {
    steps_.push_back({.pattern = Regex::read(step["pattern"]),
                      .behavior = read_behavior(step["behavior"]),
                      .invert = step["invert"].flag_or(false)});
  } else if (type == "Digits") {
    steps_.push_back({.pattern = Regex(step["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "Punctuation") {
    steps_.push_back({.pattern = punctuation(), .behavior = read_behavior(step["behavior"])});
  } else if (type == "WhitespaceSplit") {
    steps_.push_back({.pattern = spaces(), .behavior = Behavior::removed});
  } else if (type == "Whitespace") {
    steps_.push_back({.pattern = Regex(fmt::format("[{0}{1}]+|[^{0}{1}{2}]+", joiners, word_characters, white_space)),
                      .behavior = Behavior::removed,
                      .invert = true});
  } else {
    step["type"].reject_as_unsupported();
  }
}

void PreTokenizer::split_from(size_t step, AlignedView source, const OnWord& on_word) const {
  if (source.text.empty()) return;
  if (step == steps_.size()) return on_word(source);
  const auto go_on = [&](const AlignedText& changed) { split_from(step + 1, changed.view(), on_word); };
  const Step& now = steps_[step];
  if (now.kind == Step::Kind::split) return split_by_pattern(step, source, on_word);
  if (now.kind == Step::Kind::spell_bytes) return go_on(spelt_as_letters(source));
  if (now.kind == Step::Kind::replace) return go_on(replaced(source, now.pattern, now.content));
  const bool is_due = now.kind == Step::Kind::prefix || source.origins.front().start == 0;
  if (is_due && !source.text.starts_with(now.content)) return go_on(prepended(now.content, source));
  split_from(step + 1, source, on_word);
}

void PreTokenizer::split_by_pattern(size_t step, AlignedView source, const OnWord& on_word) const {
  const Behavior behavior = steps_[step].behavior;
  std::string_view word = source.text.substr(0, 0);
  bool after_match = false;
  const auto on_piece = [&](std::string_view piece, bool is_found) {
    const bool is_match = is_found != steps_[step].invert;
    const bool joins = (behavior == Behavior::contiguous && is_match == after_match) ||
                       (behavior == Behavior::merged_with_previous && is_match && !after_match) ||
                       (behavior == Behavior::merged_with_next && !is_match && after_match);
    if (joins) {
      word = {word.data(), word.size() + piece.size()};
    } else {
      split_from(step + 1, source.slice(word), on_word);
      word = behavior == Behavior::removed && is_match ? piece.substr(0, 0) : piece;
    }
    after_match = is_match;
  };
  steps_[step].pattern.partition(source.text, std::cref(on_piece));
  split_from(step + 1, source.slice(word), on_word);
}

}  // namespace lockstep::tokenizers
