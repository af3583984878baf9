#include "data/table/text/free_text.hpp"

#include <algorithm>
#include <array>

#include "data/table/parsing/words.hpp"

namespace lockstep {
namespace {

constexpr auto text_names = std::to_array<std::string_view>(
    {"text", "review", "sentence", "tweet", "message", "body", "content", "question", "document", "headline"});

/// Chinese, Japanese and Thai are written without spaces, and a word has about two of their characters.
int64_t count_words_in(std::string_view text) {
  const auto leads_unspaced = [](unsigned char byte) { return byte == 0xE0 || (byte >= 0xE3 && byte <= 0xE9); };
  return 1 + std::max(std::ranges::count(text, ' '), std::ranges::count_if(text, leads_unspaced) / 2);
}

double words_in_a_row(const Table& table, size_t column) {
  int64_t words = 0;
  for (const Category& text : table.columns[column].categories) words += text.count * count_words_in(text.key);
  return static_cast<double>(words) / static_cast<double>(table.rows());
}

}  // namespace

TextColumnOutline outline_text_column(const Column& column) {
  TextColumnOutline outline{.name = column.name};
  std::vector<int64_t> lengths;
  for (const Category& text : column.categories) {
    // Punctuation and rare words take tokens of their own.
    lengths.insert(lengths.end(), text.count, std::max(count_words_in(text.key) * 3 / 2, std::ssize(text.key) / 4));
  }
  std::ranges::sort(lengths);
  if (!lengths.empty()) outline.long_text_tokens = lengths[lengths.size() * 99 / 100];
  return outline;
}

std::optional<size_t> guess_text_column(const Table& table, std::span<const size_t> candidates, size_t other_inputs) {
  if (candidates.empty()) return std::nullopt;
  const size_t wordiest = std::ranges::max(candidates, {}, [&](size_t one) { return words_in_a_row(table, one); });
  const double words = words_in_a_row(table, wordiest);
  if (other_inputs == 0) return words >= 1.5 ? std::optional(wordiest) : std::nullopt;

  const Column& column = table.columns[wordiest];
  const std::string name = fold(column.name);
  const bool is_named_so =
      std::ranges::any_of(text_names, [&](std::string_view one) { return name.find(one) != std::string::npos; });
  const bool seldom_repeats = 2 * column.categories.size() > table.rows();
  const bool outweighs = words >= (is_named_so ? 4 : 3 + (2 * static_cast<double>(other_inputs)));
  return seldom_repeats && outweighs ? std::optional(wordiest) : std::nullopt;
}

bool rivals_text(const Table& table, size_t other, size_t text) {
  return words_in_a_row(table, other) >= std::max(4.0, words_in_a_row(table, text) / 4);
}

}  // namespace lockstep
