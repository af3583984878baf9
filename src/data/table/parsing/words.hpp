#pragma once

// The text of a cell: how it is compared, ordered and shown.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace lockstep {

/// Without the spaces, no-break spaces and line ends around it.
std::string_view trim(std::string_view text);

/// What is left of UTF-8 text when its spacing, its Unicode form and its letter case do not count.
std::string fold(std::string_view text, bool keep_case = false);

/// The same for all spellings of a category: folded, without a full stop, and 12 for 12.0.
std::string category_key(std::string_view spelling, bool keep_case);

/// Orders folded words as people do: numbers first and by value, and "x2" before "x10".
using WordOrder = std::tuple<double, std::string, std::string>;
WordOrder order_of(std::string_view word);

/// In quotes, and cut short if it is long.
std::string excerpt(std::string_view text);

/// "a, b, c and 12 more"
std::string list_some(std::span<const std::string> items, size_t most = 20);

/// Numbers words from 0, in the order in which they are first seen.
class Dictionary {
 public:
  int32_t add(std::string_view word);
  /// Starts to fetch what `add` will look at, so that other work can go on meanwhile.
  void foresee(std::string_view word) const;
  std::optional<int32_t> find(std::string_view word) const;
  const std::string& operator[](size_t id) const { return words_[id]; }
  size_t size() const { return words_.size(); }

 private:
  /// A short word is its own tag, so finding it in a large graph costs one miss of the cache and not three.
  struct Slot {
    uint64_t tag = 0;
    int32_t id = -1;
  };

  size_t first_slot(uint64_t tag) const;
  /// Where the word is, or would go.
  size_t slot_of(std::string_view word, uint64_t tag) const;

  std::vector<std::string> words_;
  std::vector<Slot> slots_ = std::vector<Slot>(4);  ///< A power of two of them, at most half in use.
};

}  // namespace lockstep
