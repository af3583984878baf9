#include "tokenizer/pre_tokenizer.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "tokenizer/byte_level.hpp"

namespace lockstep::tokenizers {
namespace {

// Splitting recurses once for each.
constexpr size_t most_steps = 100;

Regex gpt2_words() {
  return Regex(
      fmt::format(R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}++| ?\p{{N}}++| ?[^{0}\p{{L}}\p{{N}}]++|[{0}]+(?![^{0}])|[{0}]++)",
                  white_space));
}

}  // namespace

PreTokenizer::PreTokenizer(const Part& description) {
  for (const Part& step : description.steps("pretokenizers")) {
    add(step);
    if (steps_.size() > most_steps) description.reject(fmt::format("has more than {} steps", most_steps));
  }
  if (std::ranges::count(steps_, Step::Kind::spell_bytes, &Step::kind) != 1) {
    description.reject("must have one step of the type \"ByteLevel\": lockstep implements byte-level BPE alone");
  }
}

PreTokenizer::Behavior PreTokenizer::read_behavior(const Part& name) {
  const std::string text = name.text_or("Isolated");
  if (text == "Removed") return Behavior::removed;
  if (text == "Isolated") return Behavior::isolated;
  if (text == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (text == "MergedWithNext") return Behavior::merged_with_next;
  if (text == "Contiguous") return Behavior::contiguous;
  name.reject_as_unsupported();
}

void PreTokenizer::add(const Part& step) {
  const std::string& type = step["type"].text();
  if (type == "ByteLevel") {
    if (step["add_prefix_space"].flag_or(false)) steps_.push_back({.kind = Step::Kind::prefix_space});
    if (step["use_regex"].flag_or(true)) steps_.push_back({.pattern = gpt2_words()});
    steps_.push_back({.kind = Step::Kind::spell_bytes});
  } else if (type == "Split") {
    steps_.push_back({.pattern = Regex::read(step["pattern"]),
                      .behavior = read_behavior(step["behavior"]),
                      .invert = step["invert"].flag_or(false)});
  } else if (type == "Digits") {
    steps_.push_back({.pattern = Regex(step["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "Punctuation") {
    steps_.push_back({.pattern = Regex(R"([$+<=>^`|~\p{P}])"), .behavior = read_behavior(step["behavior"])});
  } else if (type == "WhitespaceSplit") {
    steps_.push_back({.pattern = Regex(fmt::format("[{}]+", white_space)), .behavior = Behavior::removed});
  } else if (type == "Whitespace") {
    steps_.push_back({.pattern = Regex(fmt::format("[{0}{1}]+|[^{0}{1}{2}]+", joiners, word_characters, white_space)),
                      .behavior = Behavior::removed,
                      .invert = true});
  } else {
    step["type"].reject_as_unsupported();
  }
}

void PreTokenizer::split_from(size_t step, std::string_view text, const OnWord& on_word) const {
  if (text.empty()) return;
  if (step == steps_.size()) return on_word(text);
  if (steps_[step].kind == Step::Kind::split) return split_by_pattern(step, text, on_word);
  std::string changed;
  if (steps_[step].kind == Step::Kind::spell_bytes) {
    spell_bytes(text, changed);
  } else {
    changed.append(text.starts_with(' ') ? "" : " ").append(text);
  }
  split_from(step + 1, changed, on_word);
}

void PreTokenizer::split_by_pattern(size_t step, std::string_view text, const OnWord& on_word) const {
  const Behavior behavior = steps_[step].behavior;
  std::string_view word = text.substr(0, 0);
  bool after_match = false;
  const auto on_piece = [&](std::string_view piece, bool is_found) {
    const bool is_match = is_found != steps_[step].invert;
    const bool joins = (behavior == Behavior::contiguous && is_match == after_match) ||
                       (behavior == Behavior::merged_with_previous && is_match && !after_match) ||
                       (behavior == Behavior::merged_with_next && !is_match && after_match);
    if (joins) {
      word = {word.data(), word.size() + piece.size()};
    } else {
      split_from(step + 1, word, on_word);
      word = behavior == Behavior::removed && is_match ? std::string_view() : piece;
    }
    after_match = is_match;
  };
  steps_[step].pattern.partition(text, std::cref(on_piece));
  split_from(step + 1, word, on_word);
}

}  // namespace lockstep::tokenizers
