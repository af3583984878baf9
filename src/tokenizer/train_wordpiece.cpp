#include "lockstep/tokenizer/train_wordpiece.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include "lockstep/core/utf8.hpp"
#include "lockstep/tokenizer/files.hpp"
#include "tokenizer/normalizer.hpp"
#include "tokenizer/pre_tokenizer.hpp"

namespace lockstep {
namespace {

using tokenizers::SortedJson;
using WordCounts = std::map<std::string, int64_t, std::less<>>;

// RoBERTa takes id 1 for padding, so that one must not occur in a text.
constexpr auto bert_specials = std::to_array<std::pair<const char*, const char*>>({{"pad_token", "[PAD]"},
                                                                                   {"mask_token", "[MASK]"},
                                                                                   {"unk_token", "[UNK]"},
                                                                                   {"cls_token", "[CLS]"},
                                                                                   {"sep_token", "[SEP]"}});
constexpr int32_t trained_cls_id = 3;
constexpr int32_t trained_sep_id = 4;
constexpr std::string_view continuation_mark = "##";
/// A word of more characters is unknown, as in BERT.
constexpr size_t longest_trained_word = 100;

WordCounts count_words(std::span<const std::string_view> texts, const SortedJson& description) {
  const tokenizers::Part root(description, tokenizers::description_file);
  const tokenizers::Normalizer normalizer(root["normalizer"]);
  const tokenizers::PreTokenizer pre_tokenizer(root["pre_tokenizer"]);
  WordCounts counts;
  for (const std::string_view text : texts) {
    pre_tokenizer.split(normalizer.apply({text}).view(),
                        [&](tokenizers::AlignedView word) { ++counts[std::string(word.text)]; });
  }
  return counts;
}

/// "c", "##a", "##t"
std::vector<std::string> spell_out(std::string_view word) {
  std::vector<std::string> pieces;
  for (const char byte : word) {
    if (starts_a_character(byte) || pieces.empty()) pieces.emplace_back(pieces.empty() ? "" : continuation_mark);
    pieces.back() += byte;
  }
  return pieces;
}

class PieceMerger {
 public:
  PieceMerger(const WordCounts& counts, size_t most_pieces) : most_pieces_(most_pieces) {
    for (const auto& [role, token] : bert_specials) id_of(token);
    add_alphabet(counts);
    for (const auto& [text, count] : counts) add_word(text, count);
    while (pieces_.size() < most_pieces_ && !by_count_.empty() && by_count_.begin()->first < -1) {
      merge(by_count_.begin()->second);
    }
  }

  const std::vector<std::string>& pieces() const { return pieces_; }

 private:
  using Pair = std::pair<int32_t, int32_t>;

  struct Word {
    std::vector<int32_t> ids;
    int64_t count = 0;
  };

  struct Occurrences {
    int64_t count = 0;
    std::vector<size_t> words;  ///< Those that have had the pair.
  };

  int32_t id_of(const std::string& piece) {
    const auto [found, is_new] = ids_.emplace(piece, static_cast<int32_t>(pieces_.size()));
    if (is_new) pieces_.push_back(piece);
    return found->second;
  }

  /// The commonest first, since a script with thousands of characters may not fit.
  void add_alphabet(const WordCounts& counts) {
    WordCounts letters;
    for (const auto& [text, count] : counts) {
      for (const std::string& letter : spell_out(text)) letters[letter] += count;
    }
    std::vector<std::pair<std::string, int64_t>> sorted(letters.begin(), letters.end());
    std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
    for (const auto& [letter, count] : sorted) {
      if (pieces_.size() < most_pieces_) id_of(letter);
    }
  }

  void add_word(std::string_view text, int64_t count) {
    Word word{.count = count};
    for (const std::string& letter : spell_out(text)) {
      const auto found = ids_.find(letter);
      if (found == ids_.end()) return;
      word.ids.push_back(found->second);
    }
    if (word.ids.size() > longest_trained_word) return;
    words_.push_back(std::move(word));
    count_pairs(words_.size() - 1, count);
  }

  void count_pairs(size_t index, int64_t change) {
    const std::vector<int32_t>& ids = words_[index].ids;
    for (size_t i = 0; i + 1 < ids.size(); ++i) {
      const Pair pair(ids[i], ids[i + 1]);
      Occurrences& found = pairs_[pair];
      by_count_.erase({-found.count, pair});
      found.count += change;
      if (found.count > 0) by_count_.emplace(-found.count, pair);
      if (change > 0) found.words.push_back(index);
    }
  }

  void merge(Pair pair) {
    const int32_t merged = id_of(pieces_[pair.first] + pieces_[pair.second].substr(continuation_mark.size()));
    const std::array sought{pair.first, pair.second};
    for (const size_t index : std::exchange(pairs_[pair].words, {})) {
      std::vector<int32_t>& ids = words_[index].ids;
      if (std::ranges::search(ids, sought).empty()) continue;
      count_pairs(index, -words_[index].count);
      for (auto at = std::ranges::search(ids, sought); !at.empty(); at = std::ranges::search(ids, sought)) {
        at.front() = merged;
        ids.erase(at.begin() + 1);
      }
      count_pairs(index, words_[index].count);
    }
  }

  size_t most_pieces_;
  std::vector<std::string> pieces_;
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<Word> words_;
  std::map<Pair, Occurrences> pairs_;
  std::set<std::pair<int64_t, Pair>> by_count_;  ///< Negated, so that the most frequent pair is first.
};

}  // namespace

Tokenizer::Files train_wordpiece(std::span<const std::string_view> texts, const WordPieceTraining& options) {
  // Many scripts write their vowels as marks, which stripping accents would take away.
  const SortedJson bert_normalizer{{"type", "BertNormalizer"},
                                   {"clean_text", true},
                                   {"handle_chinese_chars", true},
                                   {"strip_accents", false},
                                   {"lowercase", true}};
  SortedJson description{
      {"version", "1.0"},
      {"truncation", nullptr},
      {"padding", nullptr},
      {"normalizer", {{"type", "Sequence"}, {"normalizers", SortedJson::array({{{"type", "NFC"}}, bert_normalizer})}}},
      {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
      {"post_processor",
       {{"type", "BertProcessing"}, {"cls", {"[CLS]", trained_cls_id}}, {"sep", {"[SEP]", trained_sep_id}}}},
      {"decoder", {{"type", "WordPiece"}, {"prefix", continuation_mark}, {"cleanup", true}}},
      {"model",
       {{"type", "WordPiece"},
        {"unk_token", "[UNK]"},
        {"continuing_subword_prefix", continuation_mark},
        {"max_input_chars_per_word", longest_trained_word}}}};
  const PieceMerger merger(count_words(texts, description), static_cast<size_t>(options.vocab_size));
  for (int32_t id = 0; const std::string& piece : merger.pieces()) description["model"]["vocab"][piece] = id++;

  SortedJson config{{"tokenizer_class", "PreTrainedTokenizerFast"},
                    {"model_max_length", options.max_length},
                    {"model_input_names", SortedJson::array({"input_ids", "attention_mask"})}};
  for (int32_t id = 0; const auto& [role, token] : bert_specials) {
    config[role] = token;
    description["added_tokens"].push_back({{"id", id++},
                                           {"content", token},
                                           {"single_word", false},
                                           {"lstrip", false},
                                           {"rstrip", false},
                                           {"normalized", false},
                                           {"special", true}});
  }
  return {{tokenizers::description_file, description.dump(2) + '\n'}, {tokenizers::config_file, config.dump(2) + '\n'}};
}

}  // namespace lockstep
