#include "tokenizer/bpe.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <queue>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "tokenizer/byte_level.hpp"

namespace lockstep::tokenizers {
namespace {

// Merging takes about 30 bytes of memory for each byte of a word.
constexpr size_t longest_word = size_t{1} << 26U;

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

void Bpe::check_options(const Part& model) {
  // The oldest files name no type, and only BPE has merges.
  if (model["type"].text_or("BPE") != "BPE") model["type"].reject_as_unsupported();
  if (model["merges"].is_null()) model.reject("has no \"merges\": lockstep implements byte-level BPE alone");
  if (model["byte_fallback"].flag_or(false)) model["byte_fallback"].reject_as_unsupported();
  if (!model["dropout"].is_null() && model["dropout"].json() != 0) model["dropout"].reject_as_unsupported();
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].text_or("").empty()) model[key].reject_as_unsupported();
  }
}

Bpe::Bpe(const Part& description, bool is_bare)
    : is_bare_(is_bare),
      ignore_merges_(description["ignore_merges"].flag_or(false)),
      fuse_unknown_(description["fuse_unk"].flag_or(false)) {
  check_options(description);
  read_vocabulary(description["vocab"]);
  read_merges(description["merges"]);
  if (const Part unknown = description["unk_token"]; !unknown.is_null()) unknown_ = id_of(unknown.text());
  if (is_bare) take_control_codes_for_letters();
}

void Bpe::read_vocabulary(const Part& vocabulary) {
  for (const auto& [token, value] : vocabulary.members()) {
    const int32_t id = value.id();
    if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
    if (!tokens_[id].empty()) vocabulary.reject(fmt::format("gives the id {} to two tokens", id));
    tokens_[id] = token;
    ids_.emplace(token, id);
  }
  if (tokens_.empty()) vocabulary.reject("has no token");
}

void Bpe::read_merges(const Part& merges) {
  if (!merges.json().is_array()) merges.reject("must be a list");
  merges_.resize(tokens_.size());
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
  std::string letter;
  for (int32_t id = 0; id < std::ssize(tokens_); ++id) {
    const std::string bytes = bytes_spelt_by(tokens_[id].substr(0, 3)).value_or(tokens_[id]);
    if (bytes.size() != 1) continue;
    spell_bytes(bytes, letter);
    ids_[letter] = id;
  }
}

std::optional<int32_t> Bpe::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<uint8_t> Bpe::lost_byte() const {
  const int byte = lost_byte_;
  return byte >= 0 ? std::optional<uint8_t>(byte) : std::nullopt;
}

bool Bpe::merges_like(const Bpe& other) const {
  return merges_ == other.merges_ && ignore_merges_ == other.ignore_merges_ && unknown_ == other.unknown_ &&
         (!unknown_ || fuse_unknown_ == other.fuse_unknown_);
}

const Bpe::Merge* Bpe::merge_of(int32_t left, int32_t right) const {
  if (left >= std::ssize(merges_)) return nullptr;
  const auto found = std::ranges::lower_bound(merges_[left], right, {}, &Merge::right);
  return found != merges_[left].end() && found->right == right ? &*found : nullptr;
}

std::vector<int32_t> Bpe::letters_of(std::string_view word) const {
  std::vector<int32_t> letters;
  letters.reserve(word.size());
  for (bool after_unknown = false; !word.empty();) {
    const std::string_view letter = word.substr(0, utf8_length(word));
    word.remove_prefix(letter.size());
    const std::optional<int32_t> id = id_of(letter);
    if (id) {
      letters.push_back(*id);
    } else if (unknown_) {
      if (!after_unknown || !fuse_unknown_) letters.push_back(*unknown_);
    } else {
      const auto byte = static_cast<uint8_t>(bytes_spelt_by(letter)->front());
      if (is_bare_) refuse("the text has the byte {:#04x}, for which vocab.json has no token.", byte);
      lost_byte_ = byte;
    }
    after_unknown = !id;
  }
  return letters;
}

// A linked list of tokens and a heap of their possible merges make this n log n, however long the word.
void Bpe::append_word(std::string_view word, std::vector<int32_t>& ids) const {
  if (word.size() > longest_word) refuse("the text has a word of more than {}.", format_bytes(longest_word));
  if (const std::optional<int32_t> whole = ignore_merges_ ? id_of(word) : std::nullopt) return ids.push_back(*whole);
  struct Symbol {
    int32_t id;  ///< -1 once it is merged into the one before.
    int32_t previous;
    int32_t next;
  };
  const std::vector<int32_t> letters = letters_of(word);
  const auto length = static_cast<int32_t>(letters.size());
  std::vector<Symbol> symbols(length);
  for (int32_t i = 0; i < length; ++i) symbols[i] = {.id = letters[i], .previous = i - 1, .next = i + 1};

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
  for (int32_t i = 0; i < length; i = symbols[i].next) ids.push_back(symbols[i].id);
}

}  // namespace lockstep::tokenizers
