#include "tokenizer/models/bpe.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <queue>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/core/utf8.hpp"
#include "tokenizer/byte_level.hpp"

namespace lockstep::tokenizers {
namespace {

/// A merge is a list of two tokens, or in older files one string with a space between them.
std::optional<std::pair<std::string, std::string>> halves_of(const SortedJson& merge) {
  if (merge.is_array() && merge.size() == 2 && merge.front().is_string() && merge.back().is_string()) {
    return std::pair(merge.front().get<std::string>(), merge.back().get<std::string>());
  }
  if (!merge.is_string()) return std::nullopt;
  const auto& both = merge.get_ref<const std::string&>();
  const size_t space = both.find(' ');
  if (space == std::string::npos) return std::nullopt;
  return std::pair(both.substr(0, space), both.substr(space + 1));
}

}  // namespace

Bpe::Bpe(const Part& description, Alphabet letters)
    : Model(description["vocab"]),
      alphabet_(letters),
      ignore_merges_(description["ignore_merges"].flag_or(false)),
      fuse_unknown_(description["fuse_unk"].flag_or(false)) {
  read_merges(description["merges"]);
  if (const Part unknown = description["unk_token"]; !unknown.is_null()) unknown_ = id_of(unknown.text());
  if (description["byte_fallback"].flag_or(false)) {
    for (size_t byte = 0; byte < byte_ids_.size(); ++byte) byte_ids_[byte] = id_of(fmt::format("<0x{:02X}>", byte));
  }
  if (letters == Alphabet::bare_bytes) take_control_codes_for_letters();
  if (letters == Alphabet::characters && !ignore_merges_ && id_of(space_mark)) find_word_ends();
}

void Bpe::read_merges(const Part& merges) {
  if (!merges.json().is_array()) merges.reject("must be a list");
  merges_.resize(tokens().size());
  int32_t rank = 0;
  for (const SortedJson& merge : merges.json()) {
    const auto halves = halves_of(merge);
    if (!halves) merges.items()[rank].reject("must be two tokens");
    const auto known_id = [&](const std::string& token) {
      if (const std::optional<int32_t> id = id_of(token)) return *id;
      merges.items()[rank].reject(fmt::format("needs {}, which is not in the vocabulary", quote(token.substr(0, 80))));
    };
    const auto& [left, right] = *halves;
    merges_[known_id(left)].push_back({.right = known_id(right), .rank = rank, .joined = known_id(left + right)});
    ++rank;
  }
  // Of a pair that is listed twice, the later one counts.
  for (std::vector<Merge>& row : merges_) {
    std::ranges::sort(row, {}, [](const Merge& merge) { return std::pair(merge.right, -merge.rank); });
  }
  while (!merges_.empty() && merges_.back().empty()) merges_.pop_back();
}

// The vocab.json of a run of edition 1 may list added tokens, and one that is a single byte stood for that byte.
void Bpe::take_control_codes_for_letters() {
  for (int32_t id = 0; id < std::ssize(tokens()); ++id) {
    const std::string bytes = bytes_spelt_by(tokens()[id].substr(0, 3)).value_or(tokens()[id]);
    if (bytes.size() == 1) add_spelling(std::string(letter_of(bytes.front())), id);
  }
}

void Bpe::find_word_ends() {
  ends_words_.assign(tokens().size(), true);
  for (const std::string_view token : tokens()) {
    for (size_t at = 0; (at = token.find(space_mark, at + 1)) != std::string_view::npos;) {
      if (const std::optional<int32_t> letter = id_of(last_character(token.substr(0, at))))
        ends_words_[*letter] = false;
    }
  }
}

size_t Bpe::first_part(std::string_view word) const {
  for (size_t at = 0; !ends_words_.empty() && (at = word.find(space_mark, at + 1)) != std::string_view::npos;) {
    const std::optional<int32_t> letter = id_of(last_character(word.substr(0, at)));
    if (letter && ends_words_[*letter]) return at;
  }
  return word.size();
}

std::optional<uint8_t> Bpe::lost_byte() const {
  const int byte = lost_byte_;
  return byte >= 0 ? std::optional<uint8_t>(byte) : std::nullopt;
}

bool Bpe::encodes_like(const Model& other) const {
  const auto* same = dynamic_cast<const Bpe*>(&other);
  if (same == nullptr || merges_ != same->merges_ || ignore_merges_ != same->ignore_merges_) return false;
  if (byte_ids_ != same->byte_ids_) return false;
  const bool spells_everything = std::ranges::count(byte_ids_, std::optional<int32_t>()) == 0;
  return spells_everything || (unknown_ == same->unknown_ && (!unknown_ || fuse_unknown_ == same->fuse_unknown_));
}

const Bpe::Merge* Bpe::merge_of(int32_t left, int32_t right) const {
  if (left >= std::ssize(merges_)) return nullptr;
  const auto found = std::ranges::lower_bound(merges_[left], right, {}, &Merge::right);
  return found != merges_[left].end() && found->right == right ? &*found : nullptr;
}

bool Bpe::append_bytes(std::string_view letter, int32_t end, std::vector<Token>& letters) const {
  const size_t first = letters.size();
  for (size_t at = 0; at < letter.size(); ++at) {
    const std::optional<int32_t> id = byte_ids_[static_cast<uint8_t>(letter[at])];
    if (!id) {
      letters.resize(first);
      return false;
    }
    letters.push_back({.id = *id, .end = end - static_cast<int32_t>(letter.size() - at - 1)});
  }
  return true;
}

void Bpe::leave_out(std::string_view letter) const {
  const std::optional<std::string> spelt = alphabet_ == Alphabet::characters ? std::nullopt : bytes_spelt_by(letter);
  const auto byte = static_cast<uint8_t>(spelt ? spelt->front() : letter.front());
  if (alphabet_ == Alphabet::bare_bytes) {
    refuse("the text has the byte {:#04x}, for which vocab.json has no token.", byte);
  }
  lost_byte_ = byte;
}

std::vector<Model::Token> Bpe::letters_of(std::string_view word) const {
  std::vector<Token> letters;
  letters.reserve(word.size());
  // As in Hugging Face's library, an unknown letter waits for the next known one, even past fallback bytes.
  int32_t unknown_end = 0;
  const auto append_unknown = [&] {
    if (!unknown_ || unknown_end == 0) return;
    letters.push_back({.id = *unknown_, .end = std::max(unknown_end, letters.empty() ? 0 : letters.back().end)});
    unknown_end = 0;
  };
  for (int32_t end = 0; end < std::ssize(word);) {
    const std::string_view letter = first_character(word.substr(end));
    end += static_cast<int32_t>(letter.size());
    if (const std::optional<int32_t> id = id_of(letter)) {
      append_unknown();
      letters.push_back({.id = *id, .end = end});
    } else if (!append_bytes(letter, end, letters)) {
      if (!unknown_) leave_out(letter);
      if (!fuse_unknown_) append_unknown();
      unknown_end = end;
    }
  }
  append_unknown();
  return letters;
}

// A linked list of tokens and a heap of their possible merges make this n log n, however long the word.
void Bpe::append_word(std::string_view word, std::vector<Token>& tokens) const {
  if (const std::optional<int32_t> whole = ignore_merges_ ? id_of(word) : std::nullopt) {
    return tokens.push_back({.id = *whole, .end = static_cast<int32_t>(word.size())});
  }
  struct Symbol {
    int32_t id;  ///< -1 once it is merged into the one before.
    int32_t previous;
    int32_t next;
  };
  const std::vector<Token> letters = letters_of(word);
  const auto length = static_cast<int32_t>(letters.size());
  std::vector<Symbol> symbols(length);
  for (int32_t i = 0; i < length; ++i) symbols[i] = {.id = letters[i].id, .previous = i - 1, .next = i + 1};

  const auto merge_at = [&](int32_t left) -> const Merge* {
    if (left < 0 || symbols[left].id < 0 || symbols[left].next == length) return nullptr;
    return merge_of(symbols[left].id, symbols[symbols[left].next].id);
  };
  using RankAndPlace = std::pair<int32_t, int32_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
  const auto consider = [&](int32_t left) {
    if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
  };
  for (int32_t i = 0; i < length; ++i) consider(i);

  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge took one of the two.
    Symbol& kept = symbols[left];
    symbols[kept.next].id = -1;
    kept.id = merge->joined;
    kept.next = symbols[kept.next].next;
    if (kept.next < length) symbols[kept.next].previous = left;
    consider(kept.previous);
    consider(left);
  }
  for (int32_t i = 0; i < length; i = symbols[i].next) {
    tokens.push_back({.id = symbols[i].id, .end = letters[symbols[i].next - 1].end});
  }
}

}  // namespace lockstep::tokenizers
